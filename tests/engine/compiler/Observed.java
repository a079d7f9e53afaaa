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
    static void printAllocation(java.util.function.IntToLongFunction call) {
        var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        long before = 0;
        for (int round = 0; round < 5; round++) {
            before = threads.getCurrentThreadAllocatedBytes();
            for (int i = 0; i < 100_000; i++) call.applyAsLong(i);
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

    static void allocate() {
        printAllocation(Observed::length);
    }

    static final class Total {
        long sum;

        void add(int number) {
            if (number % 500 == 0) rescale();
            sum += number;
        }

        /** Too rare and too large to be inlined for its own sake. */
        void rescale() {
            sum = sum * 3 + (sum >> 1) + (sum >> 2) + (sum >> 3) + (sum >> 4) + (sum >> 5);
        }
    }

    static long total(int i) {
        Total total = new Total();
        total.add(i);
        return total.sum;
    }

    static long outOfBounds(int i) {
        try {
            return NONE[i];
        } catch (ArrayIndexOutOfBoundsException ignored) {
            return -1;
        }
    }

    static final long[] NONE = {};

    static void allocateBesideRareCall() {
        printAllocation(Observed::total);
    }

    static void allocateIgnoredException() {
        printAllocation(Observed::outOfBounds);
    }

    static long sum(int... numbers) {
        long sum = 0;
        for (int number : numbers) sum += number;
        return sum;
    }

    static void allocateArguments() {
        printAllocation(i -> sum(i, 1, -i));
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
