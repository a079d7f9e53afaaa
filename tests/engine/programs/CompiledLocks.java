// flags: -Xbatch
/** Compiled code takes and releases thin, nested and inflated locks, alone and against other threads. */
public class CompiledLocks {
    static final int THREADS = 3, ROUNDS = 20_000;
    static long counter;

    static int nest(Object lock, int depth) {
        synchronized (lock) {
            counter++;
            return depth == 0 ? 0 : nest(lock, depth - 1) + (Thread.holdsLock(lock) ? 1 : 0);
        }
    }

    static void twice(Object lock, int divisor) {
        synchronized (lock) {
            counter++;
        }
        synchronized (lock) {
            counter += 1 / divisor;
        }
    }

    static void work(Object lock) {
        for (int round = 0; round < ROUNDS; round++) {
            // A thin lock counts only 255 entries.
            int depth = round % 1000 == 999 ? 300 : round % 3;
            if (nest(lock, depth) != depth) System.out.println("released too early");
            try {
                twice(lock, round == ROUNDS - 1 ? 0 : 1);
            } catch (ArithmeticException expected) {
                nest(lock, 0);
            }
            if (Thread.holdsLock(lock)) System.out.println("still held");
            // A collection makes an idle lock thin again.
            if (round % 5000 == 0) System.gc();
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        Object lock = new Object();
        work(lock);
        System.out.println(counter);
        Thread[] threads = new Thread[THREADS];
        java.util.Arrays.setAll(threads, index -> new Thread(() -> work(lock)));
        for (Thread thread : threads) thread.start();
        for (Thread thread : threads) thread.join();
        System.out.println(counter);
    }
}
