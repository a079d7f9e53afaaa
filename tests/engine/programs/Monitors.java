import java.util.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

/** Mutual exclusion, recursion, waiting and notifying. */
public class Monitors {
    interface Action { void run() throws Exception; }

    static final Object LOCK = new Object();
    static int counter, guarded, turn;

    static void attempt(String what, Action action) {
        try {
            action.run();
            System.out.println(what + ": returned");
        } catch (Exception thrown) {
            System.out.println(what + ": " + thrown);
        }
    }

    static void inParallel(int count, java.util.function.IntConsumer work) throws Exception {
        List<Thread> threads = new ArrayList<>();
        for (int index = 0; index < count; index++) {
            int own = index;
            threads.add(new Thread(() -> work.accept(own)));
        }
        threads.forEach(Thread::start);
        for (Thread thread : threads) thread.join();
    }

    static int nest(Object lock, int depth) throws Exception {
        synchronized (lock) {
            if (depth > 0) return nest(lock, depth - 1) + 1;
            lock.wait(1);
            System.gc();
            return 0;
        }
    }

    static synchronized void fail() {
        throw new IllegalStateException("held " + Thread.holdsLock(Monitors.class));
    }

    public static void main(String[] args) throws Exception {
        attempt("wait unowned", LOCK::wait);
        attempt("notify unowned", LOCK::notify);
        attempt("notifyAll unowned", LOCK::notifyAll);
        attempt("negative wait", () -> { synchronized (LOCK) { LOCK.wait(-1); } });
        attempt("holdsLock null", () -> Thread.holdsLock(null));
        attempt("throw inside", Monitors::fail);
        System.out.println(Thread.holdsLock(Monitors.class));

        Object hashed = new Object();
        int hash = hashed.hashCode();
        System.out.println(nest(hashed, 600) + " " + Thread.holdsLock(hashed) + " " + (hash == hashed.hashCode()));

        AtomicLong atomic = new AtomicLong();
        Lock lock = new ReentrantLock();
        inParallel(4, own -> {
            for (int round = 0; round < 10_000; round++) {
                synchronized (LOCK) { counter++; }
                atomic.incrementAndGet();
                lock.lock();
                try { guarded++; } finally { lock.unlock(); }
                if (own == 0 && round % 4000 == 0) System.gc();
            }
        });
        System.out.println(counter + " " + atomic + " " + guarded);

        StringBuilder order = new StringBuilder();
        inParallel(3, own -> {
            for (int round = 0; round < 20; round++) {
                synchronized (LOCK) {
                    try {
                        while (turn % 3 != own) LOCK.wait();
                    } catch (InterruptedException impossible) {
                        throw new AssertionError(impossible);
                    }
                    order.append(own);
                    turn++;
                    LOCK.notifyAll();
                }
            }
        });
        System.out.println(order);
    }
}
