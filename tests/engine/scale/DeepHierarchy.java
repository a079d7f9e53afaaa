import jdk.internal.org.objectweb.asm.ClassWriter;

/** Links a hierarchy that is too deep for a small stack, and then again with a large one. */
public class DeepHierarchy extends ClassLoader {
    public static void main(String[] args) throws Exception {
        DeepHierarchy loader = new DeepHierarchy();
        Class<?> deepest = Object.class;
        for (int i = 0; i < 5000; i++) {
            ClassWriter writer = new ClassWriter(0);
            writer.visit(61, 1, "C" + i, null, deepest.getName().replace('.', '/'), null);
            byte[] bytes = writer.toByteArray();
            deepest = loader.defineClass(null, bytes, 0, bytes.length);
        }
        String name = deepest.getName();
        for (int stack : new int[] {128 << 10, 64 << 20}) {
            Thread thread = new Thread(null, () -> {
                try {
                    System.out.println(Class.forName(name, true, loader));
                } catch (StackOverflowError | ClassNotFoundException error) {
                    System.out.println(error);
                }
            }, "linker", stack);
            thread.start();
            thread.join();
        }
    }
}
