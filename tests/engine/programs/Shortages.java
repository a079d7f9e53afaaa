// flags: -Xlog:disable -Xmx24m -XX:MaxDirectMemorySize=4m
import java.nio.ByteBuffer;
import java.util.*;

/** Each kind of OutOfMemoryError and StackOverflowError can be caught, again and again. */
public class Shortages {
    interface Action { void run() throws Exception; }

    static Object kept;
    static int depth;

    static void attempt(String what, Action action) throws Exception {
        for (int round = 0; round < 2; round++) {
            try {
                action.run();
                System.out.println(what + ": returned");
            } catch (VirtualMachineError thrown) {
                kept = null;
                System.out.println(what + ": " + thrown);
            }
        }
    }

    static void recurse() {
        depth++;
        recurse();
    }

    static synchronized long locked(long a, double b) {
        try {
            return locked(a + 1, b) + 1;
        } finally {
            depth--;
        }
    }

    public static void reflective() throws Throwable {
        try {
            Shortages.class.getMethod("reflective").invoke(null);
        } catch (java.lang.reflect.InvocationTargetException wrapped) {
            throw wrapped.getCause();
        }
    }

    static int depthWithStack(long bytes) throws Exception {
        depth = 0;
        Thread thread = new Thread(null, () -> { try { recurse(); } catch (StackOverflowError expected) { } }, "deep", bytes);
        thread.start();
        thread.join();
        return depth;
    }

    public static void main(String[] args) throws Exception {
        attempt("one array", () -> kept = new long[100 << 20]);
        attempt("array size", () -> kept = new byte[Integer.MAX_VALUE]);
        attempt("dimensions", () -> kept = new int[1 << 10][1 << 16]);
        attempt("filling", () -> { while (true) kept = new Object[] {kept, new byte[16 << 10]}; });
        attempt("clone", () -> { int[] block = new int[1 << 18]; while (true) kept = new Object[] {kept, block.clone()}; });
        attempt("native thread", () -> new Thread(null, () -> { }, "huge", 1L << 60).start());
        for (int round = 0; round < 12; round++) ByteBuffer.allocateDirect(1 << 20).put(0, (byte) 1);
        try {
            ByteBuffer.allocateDirect(5 << 20);
        } catch (OutOfMemoryError thrown) {
            System.out.println(thrown.getMessage().replaceAll("allocated: \\d+", "allocated"));
        }

        attempt("recursion", Shortages::recurse);
        attempt("locked", () -> locked(0, 0));
        System.out.println(Thread.holdsLock(Shortages.class));
        attempt("through the library", () -> {
            List<Object> outer = new ArrayList<>();
            outer.add(List.of(outer));
            outer.hashCode();
        });
        try {
            reflective();
        } catch (Throwable thrown) {
            System.out.println("reflective: " + thrown);
        }
        try {
            recurse();
        } catch (StackOverflowError thrown) {
            System.out.println(thrown.getStackTrace().length + " " + thrown.getStackTrace()[5].getMethodName());
        }
        System.out.println("a larger stack is deeper: " + (depthWithStack(8 << 20) > 2 * depthWithStack(200 << 10)));
    }
}
