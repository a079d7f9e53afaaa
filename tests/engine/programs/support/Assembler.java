package support;

import java.lang.reflect.InvocationTargetException;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.Label;
import jdk.internal.org.objectweb.asm.MethodVisitor;
import jdk.internal.org.objectweb.asm.Opcodes;

/**
 * A loader of classes that javac would refuse to write. Its own classes come before its parent's.
 *
 * <pre>
 * class B public extends=A implements=I,J version=50 host=H members=M,N permits=P
 * field count:I public static
 * method run()I public static = getstatic B.count:I; ifeq zero; iconst_1; ireturn; zero:; iconst_0; ireturn
 * </pre>
 *
 * A class gets a public constructor. A method reference that follows the word "interface" is an InterfaceMethodref,
 * and "try start end handler [type]" adds a handler. No stack maps are written, so branches need version 50 or less.
 */
public class Assembler extends ClassLoader {
    private final Map<String, String> sources = new HashMap<>();

    public Assembler(String source) {
        this("generated", Assembler.class.getClassLoader(), source);
    }

    public Assembler(String name, ClassLoader parent, String source) {
        super(name, parent);
        for (String each : source.split("(?m)^class ")) {
            if (!each.isBlank()) {
                sources.put(each.split("\\s", 2)[0].replace('/', '.'), "class " + each);
            }
        }
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        if (!sources.containsKey(name)) {
            return super.loadClass(name, resolve);
        }
        Class<?> loaded = findLoadedClass(name);
        return loaded != null ? loaded : define(name, assemble(sources.get(name)));
    }

    public Class<?> define(String name, byte[] bytes) {
        return defineClass(name, bytes, 0, bytes.length);
    }

    /** Calls a public static method that has no parameters. */
    public Object call(String className, String method) throws Throwable {
        try {
            return loadClass(className).getMethod(method).invoke(null);
        } catch (InvocationTargetException wrapper) {
            throw wrapper.getCause();
        }
    }

    public static byte[] assemble(String source) {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        for (String line : source.replace(";\n ", "; ").strip().split("\n+")) {
            String[] halves = line.split(" = ", 2);
            String[] words = halves[0].split(" +");
            int flags = 0;
            Map<String, String> options = new HashMap<>();
            for (int i = 2; i < words.length; i++) {
                String[] option = words[i].split("=");
                if (option.length == 2) {
                    options.put(option[0], option[1]);
                } else {
                    flags |= constant("acc_" + words[i]);
                }
            }
            switch (words[0]) {
                case "class" -> begin(writer, words[1], flags, options);
                case "field" -> writer.visitField(flags, words[1].split(":")[0], words[1].split(":")[1], null, null);
                default -> method(writer, words[1], flags, halves.length == 2 ? halves[1] : null);
            }
        }
        return writer.toByteArray();
    }

    @SuppressWarnings("deprecation")
    private static void begin(ClassWriter writer, String name, int flags, Map<String, String> options) {
        Function<String, String[]> list = key -> options.containsKey(key) ? options.get(key).split(",") : new String[0];
        boolean isInterface = (flags & Opcodes.ACC_INTERFACE) != 0;
        String parent = options.getOrDefault("extends", "java/lang/Object");
        int version = Integer.parseInt(options.getOrDefault("version", "61"));
        flags |= isInterface ? Opcodes.ACC_ABSTRACT : Opcodes.ACC_SUPER;
        writer.visit(version, flags, name, null, parent, list.apply("implements"));
        for (String host : list.apply("host")) {
            writer.visitNestHost(host);
        }
        for (String member : list.apply("members")) {
            writer.visitNestMember(member);
        }
        for (String subclass : list.apply("permits")) {
            writer.visitPermittedSubclassExperimental(subclass);
        }
        if (!isInterface) {
            method(writer, "<init>()V", Opcodes.ACC_PUBLIC, "aload 0; invokespecial " + parent + ".<init>()V; return");
        }
    }

    private static void method(ClassWriter writer, String signature, int flags, String code) {
        int open = signature.indexOf('(');
        MethodVisitor method = writer.visitMethod(flags, signature.substring(0, open), signature.substring(open), null, null);
        if (code != null) {
            Map<String, Label> labels = new HashMap<>();
            for (String instruction : code.split("; +")) {
                emit(method, instruction.strip().split(" "), name -> labels.computeIfAbsent(name, unused -> new Label()));
            }
            method.visitMaxs(0, 0);
        }
    }

    private static void emit(MethodVisitor method, String[] words, Function<String, Label> label) {
        if (words[0].endsWith(":")) {
            method.visitLabel(label.apply(words[0].replace(":", "")));
        } else if (words[0].equals("try")) {
            String type = words.length > 4 ? words[4] : null;
            method.visitTryCatchBlock(label.apply(words[1]), label.apply(words[2]), label.apply(words[3]), type);
        } else if (words[0].equals("make")) {
            method.visitTypeInsn(Opcodes.NEW, words[1]);
            method.visitInsn(Opcodes.DUP);
            method.visitMethodInsn(Opcodes.INVOKESPECIAL, words[1], "<init>", "()V", false);
        } else if (words.length == 1) {
            method.visitInsn(constant(words[0]));
        } else {
            emitWithOperand(method, constant(words[0]), words, label);
        }
    }

    private static void emitWithOperand(MethodVisitor method, int opcode, String[] words, Function<String, Label> label) {
        String operand = words[opcode == Opcodes.IINC ? 1 : words.length - 1];
        int dot = operand.indexOf('.');
        if (opcode == Opcodes.LDC) {
            method.visitLdcInsn(operand);
        } else if (opcode == Opcodes.BIPUSH) {
            method.visitIntInsn(opcode, Integer.parseInt(operand));
        } else if (opcode == Opcodes.IINC) {
            method.visitIincInsn(Integer.parseInt(operand), Integer.parseInt(words[2]));
        } else if (opcode <= Opcodes.ASTORE || opcode == Opcodes.RET) {
            method.visitVarInsn(opcode, Integer.parseInt(operand));
        } else if (opcode <= Opcodes.JSR || opcode >= Opcodes.IFNULL) {
            method.visitJumpInsn(opcode, label.apply(operand));
        } else if (opcode <= Opcodes.PUTFIELD) {
            String[] field = operand.substring(dot + 1).split(":");
            method.visitFieldInsn(opcode, operand.substring(0, dot), field[0], field[1]);
        } else if (opcode <= Opcodes.INVOKEINTERFACE) {
            int open = operand.indexOf('(');
            boolean isInterface = opcode == Opcodes.INVOKEINTERFACE || words.length > 2;
            String name = operand.substring(dot + 1, open);
            method.visitMethodInsn(opcode, operand.substring(0, dot), name, operand.substring(open), isInterface);
        } else {
            method.visitTypeInsn(opcode, operand);
        }
    }

    private static final Map<String, Integer> CONSTANTS = new HashMap<>();

    private static int constant(String name) {
        return CONSTANTS.computeIfAbsent(name, unused -> {
            try {
                return Opcodes.class.getField(name.toUpperCase(Locale.ROOT)).getInt(null);
            } catch (ReflectiveOperationException unknown) {
                throw new AssertionError(name, unknown);
            }
        });
    }
}
