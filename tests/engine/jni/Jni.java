import java.lang.reflect.*;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;

/** Calls every family of JNI functions through jni.c, and prints what happens. */
public class Jni {
    interface Greeter {
        String GREETING = "hello";
        default String greet() { return GREETING; }
    }

    static class Base implements Greeter {
        boolean z; byte b; char c; short s; int i; long j; float f; double d; Object l;
        static boolean sz; static byte sb; static char sc; static short ss; static int si; static long sj;
        static float sf; static double sd; static Object sl;

        Base() { }
        Base(int i, double d) { this.i = i; this.d = d; }

        boolean echo(boolean v) { return v; }
        byte echo(byte v) { return v; }
        char echo(char v) { return v; }
        short echo(short v) { return v; }
        int echo(int v) { return v; }
        long echo(long v) { return v; }
        float echo(float v) { return v; }
        double echo(double v) { return v; }
        Object echo(Object v) { return v; }
        void touch() { System.out.println("Base"); }

        static boolean same(boolean v) { return v; }
        static byte same(byte v) { return v; }
        static char same(char v) { return v; }
        static short same(short v) { return v; }
        static int same(int v) { return v; }
        static long same(long v) { return v; }
        static float same(float v) { return v; }
        static double same(double v) { return v; }
        static Object same(Object v) { return v; }
    }

    static class Derived extends Base {
        @Override int echo(int v) { return v + 1; }
        @Override void touch() { System.out.println("Derived"); }
    }

    public static class Defined {
        public static void load(String library) { System.load(library); }
    }

    static native void calls(Base target);
    static native void fields(Base target);
    static native void arrays();
    static native void strings(String text);
    static native void references();
    static native void classes(Method method, Field field);
    static native void failures(Base target);
    static native void threads(Object lock);
    static native Class<?> define(ClassLoader loader, byte[] bytes);
    static native ByteBuffer buffers(ByteBuffer direct, ByteBuffer onHeap);
    static native long sumCritically(int[] numbers, String text);
    static native String many(byte b, float f1, char c, double d1, short s, float f2, boolean z, double d2, long j, float f3,
        Object o, double d3, int i, float f4, Object none, double d4, float f5, double d5, int last);
    static native int over_loaded(int[] numbers);
    static native int over_loaded(String text);
    static native int registered(int value);
    static native void unregister();
    static native void missing(int[] numbers, String text);
    static native boolean truth(int bits);
    static native byte narrowByte(int bits);
    static native char narrowChar(int bits);
    static native float half(float value);
    static native Object raise();
    static native void recurse();
    static native int descend(int depth);
    synchronized native boolean holdsItself();

    static void print(Object value) {
        System.out.println(Arrays.deepToString(new Object[] {value}));
    }

    static String describe(byte b, float f1, char c, double d1, short s, float f2, boolean z, double d2, long j, float f3,
            Object o, double d3, int i, float f4, Object none, double d4, float f5, double d5, int last) {
        System.gc();
        return Arrays.asList(b, f1, (int) c, d1, s, f2, z, d2, j, f3, o, d3, i, f4, none, d4, f5, d5, last).toString();
    }

    static void introduce() {
        Thread thread = Thread.currentThread();
        print(thread.getName() + " " + thread.getThreadGroup().getName() + " " + thread.isDaemon());
    }

    static void attempt(Runnable action) {
        try {
            action.run();
        } catch (Throwable thrown) {
            print(thrown);
        }
    }

    static void loadInOwnLoader(Path library) throws Exception {
        ClassLoader loader = new ClassLoader(null) { };
        Class<?> defined = define(loader, Jni.class.getResourceAsStream("Jni$Defined.class").readAllBytes());
        print(defined.getName() + " " + (defined.getClassLoader() == loader));
        attempt(() -> define(loader, new byte[] {1, 2, 3, 4, 5, 6, 7, 8, 9}));
        defined.getMethod("load", String.class).invoke(null, library.toString());
    }

    public static void main(String[] args) throws Exception {
        System.load(args[0]);
        if (args.length > 1) descend(Integer.MAX_VALUE);
        calls(new Derived());
        fields(new Derived());
        arrays();
        strings("a\0\u00e9\u20ac\ud83d\ude00z");
        strings("latin \u00ff");
        references();
        classes(Base.class.getDeclaredMethod("touch"), Base.class.getDeclaredField("sj"));
        failures(new Base());
        Object lock = new Object();
        threads(lock);
        synchronized (lock) {
            print("detaching released the monitor");
        }
        loadInOwnLoader(Files.copy(Path.of(args[0]), Path.of(args[0] + ".copy"), StandardCopyOption.REPLACE_EXISTING));
        for (int round = 0; round < 1000 && System.getProperty("unloaded") == null; round++) {
            System.gc();
            Thread.sleep(5);
        }
        print("unloaded with its loader: " + System.getProperty("unloaded"));
        ByteBuffer made = buffers(ByteBuffer.allocateDirect(3).put(1, (byte) 7), ByteBuffer.allocate(3));
        print(made + " " + (char) made.get(2));
        print(many((byte) -1, 1.5f, '\uffff', 2.5, (short) -3, 3.5f, true, 4.5, 1L << 40, 5.5f, new StringBuilder("moved"), 6.5,
            -7, 7.5f, null, 8.5, 9.5f, 10.5, 11));
        print(over_loaded(new int[4]) + " " + over_loaded("abc") + " " + registered(20) + " " + new Jni().holdsItself());
        print(truth(2) + " " + truth(256) + " " + narrowByte(0x1ff) + " " + (int) narrowChar(-1) + " " + half(3));
        attempt(() -> missing(null, null));
        attempt(Jni::raise);
        attempt(Jni::recurse);
        attempt(() -> System.load(Path.of(args[0]).resolveSibling("absent.so").toString()));

        Thread collector = new Thread(() -> { for (int round = 0; round < 5; round++) System.gc(); });
        collector.start();
        Set<Long> sums = new TreeSet<>();
        do {
            int[] numbers = new int[10_000];
            Arrays.fill(numbers, 3);
            sums.add(sumCritically(numbers, "ab") + numbers[0]);
        } while (collector.isAlive());
        print(sums);

        unregister();
        attempt(() -> registered(1));
        print(half(5));
    }
}
