import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

/** A process for tools to inspect. It obeys one command per line of input, and exits at the end of it. */
public class Target {
    static class Node {
        final int number;
        final Node previous;
        final long[] payload = {0x0102030405060708L};

        Node(int number, Node previous) {
            this.number = number;
            this.previous = previous;
        }
    }

    static class Garbage {}

    static class NeverInitialized {
        static final Thread NEEDER = start("case-needer", Target::needTheClass);

        static {
            new Semaphore(0).acquireUninterruptibly();
        }
    }

    static void needTheClass() {
        new NeverInitialized();
    }

    static Node chain;
    static final List<Object> weak = new ArrayList<>();
    static volatile Object sink;

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String command; (command = input.readLine()) != null; System.out.println("done")) {
            switch (command) {
                case "fill" -> fill();
                case "churn" -> churn();
                case "gc" -> System.gc();
                case "block" -> block();
                case "spin" -> start("spinner", () -> {
                    while (true) {}
                });
                default -> throw new IllegalArgumentException(command);
            }
        }
    }

    static void fill() {
        for (int i = 0; i < 12_345; i++) chain = new Node(i, chain);
        for (int i = 0; i < 100; i++) weak.add(new WeakReference<>(new Garbage()));
    }

    static void churn() {
        for (int i = 0; i < 50_000; i++) sink = new byte[1000];
    }

    interface Work {
        void run() throws Exception;
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception e) {
                throw new IllegalStateException(e);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Leaves two deadlocks, a waiting thread, a sleeping one and one that waits for a class. */
    static void block() throws Exception {
        Object a = new Object(), b = new StringBuilder(), signal = new int[0];
        ReentrantLock x = new ReentrantLock(), y = new ReentrantLock();
        CountDownLatch holding = new CountDownLatch(4);
        Thread first = start("case-monitor-1", () -> cross(a, b, holding));
        Thread second = start("case-monitor-2", () -> cross(b, a, holding));
        start("case-lock-1", () -> cross(x, y, holding));
        start("case-lock-2", () -> cross(y, x, holding));
        Thread waiter = start("case-waiter", () -> {
            synchronized (signal) {
                signal.wait();
            }
        });
        Thread sleeper = start("case-sleeper", Target::sleepHoldingTheClass);
        Thread initializer = start("initializer", Target::needTheClass);
        while (initializer.getState() != Thread.State.WAITING) Thread.sleep(10);
        while (first.getState() != Thread.State.BLOCKED || second.getState() != Thread.State.BLOCKED
                || !x.hasQueuedThreads() || !y.hasQueuedThreads()
                || waiter.getState() != Thread.State.WAITING || sleeper.getState() != Thread.State.TIMED_WAITING) {
            Thread.sleep(10);
        }
        Thread.sleep(200);
    }

    static synchronized void sleepHoldingTheClass() throws InterruptedException {
        Thread.sleep(1_000_000);
    }

    static void cross(Object held, Object wanted, CountDownLatch holding) throws InterruptedException {
        synchronized (held) {
            holding.countDown();
            holding.await();
            // One line, since HotSpot's interpreter reports the instruction after a blocked monitorenter.
            synchronized (wanted) { throw new AssertionError(); }
        }
    }

    static void cross(ReentrantLock held, ReentrantLock wanted, CountDownLatch holding) throws InterruptedException {
        held.lock();
        holding.countDown();
        holding.await();
        wanted.lock();
    }
}
