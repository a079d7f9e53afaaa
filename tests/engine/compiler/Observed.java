import java.lang.management.ManagementFactory;

/** Work whose treatment by the compiler shows from outside. */
public class Observed {
    record Point(long x, long y) {}

    static long length(int i) {
        Point point = new Point(i, -i);
        synchronized (point) {
            return point.x() * 3 + point.y();
        }
    }

    /** Prints the bytes that a call allocates once it is compiled. */
    static void allocate() {
        var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        long before = 0;
        for (int round = 0; round < 2; round++) {
            before = threads.getCurrentThreadAllocatedBytes();
            for (int i = 0; i < 100_000; i++) length(i);
        }
        System.out.println((threads.getCurrentThreadAllocatedBytes() - before) / 100_000);
    }

    static void spin() throws InterruptedException {
        Thread spinner = new Thread(() -> {
            while (true) {}
        });
        spinner.setDaemon(true);
        spinner.start();
        for (int i = 0; i < 5; i++) {
            Thread.sleep(40);
            System.gc();
        }
        System.out.println("spinning at line " + spinner.getStackTrace()[0].getLineNumber());
    }

    static void format() {
        int hash = 0;
        for (int i = 0; i < 300; i++) hash += String.format("%05d %s %.2f", i, java.util.List.of(i), i / 7.0).hashCode();
        System.out.println("hash " + hash);
    }

    public static void main(String[] arguments) throws Exception {
        Observed.class.getDeclaredMethod(arguments[0]).invoke(null);
    }
}
