import static jdk.internal.org.objectweb.asm.Opcodes.*;

import java.io.IOException;
import java.lang.instrument.ClassDefinition;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.ref.WeakReference;
import java.lang.reflect.Method;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.jar.JarFile;
import jdk.internal.org.objectweb.asm.ClassReader;
import jdk.internal.org.objectweb.asm.ClassWriter;
import jdk.internal.org.objectweb.asm.tree.*;

/** An agent and its program in one, which goes through all of java.lang.instrument. */
public class Surgeon {
    static Instrumentation instrumentation;

    interface Speaker {
        default String accent() {
            return "v0";
        }

        String speak();
    }

    public static class Organ implements Speaker {
        static final Semaphore ENTERED = new Semaphore(0);
        static final Semaphore RELEASED = new Semaphore(0);
        int size;

        public static String version() {
            return "v0";
        }

        public String speak() {
            Supplier<String> later = () -> "v0";
            return later.get() + "/" + size + "/" + accent();
        }

        static String linger() {
            ENTERED.release();
            RELEASED.acquireUninterruptibly();
            return "v0" + "".repeat(2) + " then " + version();
        }

        static int caught() {
            try {
                return Integer.parseInt("v0");
            } catch (NumberFormatException e) {
                return e.getMessage().length();
            }
        }
    }

    static class Lobe extends Organ {}

    public static class Transient {
        public static String version() {
            return "v0";
        }
    }

    static class Dormant {
        static String state = "v0";
    }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static byte[] original(Class<?> type) throws IOException {
        return Surgeon.class.getResourceAsStream(type.getName() + ".class").readAllBytes();
    }

    /** Also gives the file a new constant pool, and its methods another order. */
    static byte[] edit(byte[] bytes, Consumer<ClassNode> change) {
        ClassNode node = new ClassNode();
        new ClassReader(bytes).accept(node, 0);
        change.accept(node);
        Collections.reverse(node.methods);
        ClassWriter writer = new ClassWriter(0);
        node.accept(writer);
        return writer.toByteArray();
    }

    static byte[] suffixed(byte[] bytes, String suffix) {
        return edit(bytes, node -> node.methods.forEach(method -> method.instructions.forEach(instruction -> {
            if (instruction instanceof LdcInsnNode load && load.cst instanceof String text && text.startsWith("v0")) {
                load.cst = text + suffix;
            }
        })));
    }

    static ClassDefinition version(Class<?> type, String suffix) throws IOException {
        return new ClassDefinition(type, suffixed(original(type), suffix));
    }

    static MethodNode method(ClassNode node, String name) {
        return node.methods.stream().filter(method -> method.name.equals(name)).findFirst().orElseThrow();
    }

    static void everyKindOfCall() throws Throwable {
        Organ organ = new Lobe();
        Method reflected = Organ.class.getMethod("version");
        MethodHandle handle = MethodHandles.lookup().findVirtual(Organ.class, "speak", MethodType.methodType(String.class));
        Supplier<String> reference = Organ::version;
        for (String suffix : List.of(".1", ".22", "")) {
            instrumentation.redefineClasses(version(Organ.class, suffix), version(Speaker.class, suffix));
            String seen = "";
            for (int i = 0; i < 5000; i++) {
                String now = String.join(" ", Organ.version(), organ.speak(), ((Speaker) organ).speak(),
                        (String) reflected.invoke(null), (String) handle.invokeExact(organ), reference.get());
                if (!now.equals(seen)) {
                    System.out.println((seen = now) + " " + Organ.caught());
                }
            }
        }
        instrumentation.redefineClasses(version(Dormant.class, " from the new initialiser"));
        System.out.println(Dormant.state);
    }

    static volatile String latest = "";
    static volatile boolean spins = true;
    static volatile long turns;

    static void runningFrames() throws Exception {
        Thread lingering = new Thread(() -> System.out.println(Organ.linger()));
        Thread spinning = new Thread(() -> {
            while (spins) {
                latest = Organ.version();
                turns++;
            }
        });
        lingering.start();
        spinning.start();
        Organ.ENTERED.acquire();
        for (int round = 1; round <= 3; round++) {
            awaitTurns(500_000);
            instrumentation.redefineClasses(version(Organ.class, "." + round));
            awaitTurns(2);
            System.out.println("the loop has " + latest);
        }
        spins = false;
        spinning.join();
        System.gc();
        Organ.RELEASED.release();
        lingering.join();
    }

    static void awaitTurns(int count) throws InterruptedException {
        for (long end = turns + count; turns < end; ) {
            Thread.sleep(1);
        }
    }

    static void refusals() throws Exception {
        byte[] organ = original(Organ.class);
        List<byte[]> files = new ArrayList<>(List.of(Arrays.copyOf(organ, 100), original(Lobe.class)));
        List.<Consumer<ClassNode>>of(
                node -> node.fields.add(new FieldNode(0, "extra", "I", null, null)),
                node -> node.fields.get(2).desc = "J",
                node -> node.fields.get(2).access |= ACC_VOLATILE,
                node -> node.methods.add(new MethodNode(ACC_NATIVE, "extra", "()V", null, null)),
                node -> node.methods.remove(method(node, "caught")),
                node -> method(node, "version").access |= ACC_SYNCHRONIZED,
                node -> node.access |= ACC_FINAL,
                node -> node.interfaces.add("java/io/Serializable"),
                node -> node.nestHostClass = null,
                node -> node.version = 99,
                node -> method(node, "version").instructions.insert(new InsnNode(POP)))
                .forEach(change -> files.add(edit(organ, change)));
        for (byte[] file : files) {
            try {
                instrumentation.redefineClasses(version(Speaker.class, " wrongly"), new ClassDefinition(Organ.class, file));
            } catch (UnsupportedOperationException | LinkageError e) {
                System.out.println(e);
            }
        }
        System.out.println(new Organ().speak());
        Runnable hidden = () -> {};
        for (Class<?> type : List.of(int.class, Organ[].class, hidden.getClass(), String.class)) {
            System.out.print(instrumentation.isModifiableClass(type) + " ");
        }
        try {
            instrumentation.retransformClasses(Organ[].class);
        } catch (Exception e) {
            System.out.println(e);
        }
    }

    record Suffixer(String suffix) implements ClassFileTransformer {
        @Override
        public byte[] transform(Module module, ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
            if (!"Surgeon$Transient".equals(name)) {
                return null;
            }
            System.out.println(suffix + " sees " + (old == null ? "a new class" : old) + ", named module: " + module.isNamed());
            return suffixed(bytes, suffix);
        }
    }

    static class Disposable extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass("Surgeon$Transient", bytes, 0, bytes.length);
        }
    }

    static WeakReference<?> transformers() throws Exception {
        byte[] bytes = original(Transient.class);
        Suffixer again = new Suffixer(" again"), once = new Suffixer(" once");
        instrumentation.addTransformer(again, true);
        instrumentation.addTransformer(once, false);
        Disposable loader = new Disposable();
        Class<?> type = loader.define(bytes);
        Method version = type.getMethod("version");
        System.out.println(version.invoke(null));
        instrumentation.retransformClasses(type);
        System.out.println(version.invoke(null));
        instrumentation.redefineClasses(new ClassDefinition(type, suffixed(bytes, " by hand")));
        System.out.println(version.invoke(null));
        instrumentation.removeTransformer(again);
        instrumentation.removeTransformer(once);
        instrumentation.retransformClasses(type);
        System.out.println("without transformers: " + version.invoke(null));
        System.out.println(List.of(instrumentation.getInitiatedClasses(loader)).contains(type));
        return new WeakReference<>(loader);
    }

    public static class Wrapped {
        static native int answer();
    }

    static void nativePrefix(String library) {
        ClassFileTransformer wrapper = new ClassFileTransformer() {
            @Override
            public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
                return !"Surgeon$Wrapped".equals(name) ? null : edit(bytes, node -> {
                    method(node, "answer").name = "real_answer";
                    MethodNode outer = new MethodNode(ACC_STATIC, "answer", "()I", null, null);
                    outer.visitMethodInsn(INVOKESTATIC, name, "real_answer", "()I", false);
                    outer.visitInsn(INEG);
                    outer.visitInsn(IRETURN);
                    outer.visitMaxs(1, 0);
                    node.methods.add(outer);
                });
            }
        };
        instrumentation.addTransformer(wrapper);
        instrumentation.setNativeMethodPrefix(wrapper, "real_");
        System.load(library);
        System.out.println(Wrapped.answer());
    }

    static Object box;

    static void store(long value) {
        box = value;
    }

    /** The compiler has its own code for this method. */
    static void boxing() throws Exception {
        for (int i = 0; i < 20_000; i++) store(i % 300);
        byte[] file = Long.class.getResourceAsStream("Long.class").readAllBytes();
        instrumentation.redefineClasses(new ClassDefinition(Long.class, edit(file, node -> node.methods.forEach(method -> {
            if (method.name.equals("valueOf") && method.desc.startsWith("(J)")) {
                method.instructions.insert(new VarInsnNode(LSTORE, 0));
                method.instructions.insert(new InsnNode(LCONST_1));
            }
        }))));
        store(1000);
        instrumentation.redefineClasses(new ClassDefinition(Long.class, file));
        System.out.println("boxed as " + box);
    }

    static void theJdkItself(String bootJar) throws Exception {
        List<Class<?>> loaded = List.of(instrumentation.getAllLoadedClasses());
        System.out.println(loaded.containsAll(List.of(Organ.class, Organ[].class, int[].class)) + " " + loaded.contains(int.class));
        instrumentation.addTransformer(new ClassFileTransformer() {
            @Override
            public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
                return bytes.clone();
            }
        }, true);
        instrumentation.retransformClasses(loaded.stream().filter(instrumentation::isModifiableClass).toArray(Class<?>[]::new));
        System.out.println("java.base reads the agent: " + Object.class.getModule().canRead(Surgeon.class.getModule()));
        System.out.println(Math.pow(2, 10) + " " + "still".toUpperCase() + " " + instrumentation.getObjectSize(new long[3]));
        instrumentation.appendToBootstrapClassLoaderSearch(new JarFile(bootJar));
        System.out.println(Class.forName("Bank$Latecomer", true, null).getClassLoader());
        System.out.println(Class.forName("Bank$Audited", true, null).getClassLoader());
    }

    public static void main(String[] args) throws Throwable {
        everyKindOfCall();
        runningFrames();
        refusals();
        WeakReference<?> loader = transformers();
        System.gc();
        System.out.println("unloaded: " + (loader.get() == null));
        nativePrefix(args[0]);
        boxing();
        theJdkItself(args[1]);
    }
}
