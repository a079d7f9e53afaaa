import static jdk.internal.org.objectweb.asm.Opcodes.*;
import static support.Cases.show;

import java.lang.invoke.ConstantCallSite;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup;
import java.lang.invoke.MutableCallSite;
import java.util.Arrays;
import java.util.function.Consumer;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.ConstantDynamic;
import jdk.internal.org.objectweb.asm.Handle;
import jdk.internal.org.objectweb.asm.MethodVisitor;
import jdk.internal.org.objectweb.asm.Type;
import support.Assembler;

/** Dynamic constants, invokedynamic, and constant method handles and types. */
public class DynamicLinking {
    static final String OBJECT = "Ljava/lang/Object;";
    static final MutableCallSite MUTABLE = new MutableCallSite(MethodHandles.constant(Object.class, 1));
    public static int field = 3;

    public static Object bootstrap(Lookup lookup, String name, Object type, Object... rest) throws Exception {
        System.out.println("  bootstrap " + lookup.lookupClass() + " " + name + " " + type + " " + Arrays.toString(rest));
        return switch (name) {
            case "first" -> rest[0];
            case "nothing" -> null;
            case "exception" -> throw new java.io.IOException("checked");
            case "error" -> throw new AssertionError("passes through");
            case "linkage" -> throw new NoSuchFieldError("kept");
            case "mutable" -> MUTABLE;
            default -> new ConstantCallSite(MethodHandles.constant(Object.class, name));
        };
    }

    static final Handle BOOTSTRAP = new Handle(H_INVOKESTATIC, "DynamicLinking", "bootstrap",
        "(Ljava/lang/invoke/MethodHandles$Lookup;Ljava/lang/String;" + OBJECT + "[" + OBJECT + ")" + OBJECT, false);

    static java.lang.reflect.Method compile(Type result, Consumer<MethodVisitor> body) throws Exception {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        writer.visit(V17, ACC_PUBLIC, "Main", null, "java/lang/Object", null);
        MethodVisitor method = writer.visitMethod(ACC_PUBLIC | ACC_STATIC, "run", "()" + result, null, null);
        body.accept(method);
        method.visitInsn(result.getOpcode(IRETURN));
        method.visitMaxs(0, 0);
        return new Assembler("").define("Main", writer.toByteArray()).getMethod("run");
    }

    static void twice(String label, String result, Consumer<MethodVisitor> body) throws Exception {
        java.lang.reflect.Method method = compile(Type.getType(result), body);
        show(label, () -> method.invoke(null));
        show("  again", () -> method.invoke(null));
    }

    static void constant(String name, String type, Object... rest) throws Exception {
        twice("constant " + name + " " + type, type, code -> code.visitLdcInsn(new ConstantDynamic(name, type, BOOTSTRAP, rest)));
    }

    static void site(String name, String type, Object... rest) throws Exception {
        twice("site " + name, type, code -> code.visitInvokeDynamicInsn(name, "()" + type, BOOTSTRAP, rest));
    }

    static void handle(int kind, String owner, String name, String descriptor, boolean isInterface) throws Exception {
        twice("handle " + kind + " " + name, OBJECT, code -> code.visitLdcInsn(new Handle(kind, owner, name, descriptor, isInterface)));
    }

    public static void main(String[] arguments) throws Exception {
        constant("first", "I", 1, 2L, 3f, 4d, "five", Type.getType(int[].class), Type.getMethodType("(IJ)V"), BOOTSTRAP);
        constant("first", "J", Long.MIN_VALUE);
        constant("first", "D", 0.5);
        constant("first", "F", 1.5f);
        constant("first", "I", "no number");
        constant("first", OBJECT, new ConstantDynamic("first", "J", BOOTSTRAP, 9L));
        twice("missing type", OBJECT, code -> code.visitLdcInsn(new ConstantDynamic("first", "LMissing;", BOOTSTRAP)));
        for (String name : new String[] {"nothing", "exception", "error", "linkage"}) {
            constant(name, OBJECT);
            site(name, OBJECT);
        }
        site("plain", OBJECT, 1, "two");
        site("mistyped", "I");
        site("first", OBJECT, "no call site");
        twice("each instruction links", OBJECT, code -> {
            code.visitInvokeDynamicInsn("same", "()" + OBJECT, BOOTSTRAP);
            code.visitInvokeDynamicInsn("same", "()" + OBJECT, BOOTSTRAP);
        });
        twice("type", OBJECT, code -> code.visitLdcInsn(Type.getMethodType("(LMissing;)V")));
        handle(H_GETSTATIC, "DynamicLinking", "field", "I", false);
        handle(H_PUTFIELD, "DynamicLinking", "field", "I", false);
        handle(H_GETSTATIC, "DynamicLinking", "absent", "I", false);
        handle(H_INVOKESTATIC, "DynamicLinking", "absent", "()V", false);
        handle(H_INVOKESTATIC, "java/util/List", "of", "()Ljava/util/List;", true);
        handle(H_INVOKEVIRTUAL, "java/lang/String", "isLatin1", "()Z", false);
        handle(H_NEWINVOKESPECIAL, "java/lang/String", "<init>", "([C)V", false);
        handle(H_INVOKEVIRTUAL, "java/lang/invoke/MethodHandle", "invokeExact", "(I)J", false);

        java.lang.reflect.Method mutable = compile(Type.getType(OBJECT), code -> code.visitInvokeDynamicInsn("mutable", "()" + OBJECT, BOOTSTRAP));
        long sum = 0;
        for (int i = 0; i < 20_000; i++) {
            if (i % 5_000 == 4_999) MUTABLE.setTarget(MethodHandles.constant(Object.class, i));
            sum += (Integer) mutable.invoke(null);
        }
        System.out.println(sum);
    }
}
