import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** A JVM to look at: idle, with two deadlocks and a known heap. It answers each line of input, and ends with it. */
public class Target {
    static final class Node {
        final long stamp = 0x5ec2e75ec2e75ec2L;
        final Node next;

        Node(Node next) {
            this.next = next;
        }
    }

    static final class Leak {}

    static final List<Object> kept = new ArrayList<>();
    static long staticStamp = 0x5ec2e75ec2e75ec2L;
    static volatile Object garbage;
    static final Object gate = new Object();
    static final Object badge = new Object();
    static int passes;

    static Thread start(String name, Runnable body) {
        Thread thread = new Thread(body, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void meet(CountDownLatch latch) {
        latch.countDown();
        while (latch.getCount() > 0) {
            Thread.yield();
        }
    }

    static void enterBoth(Object first, Object second, CountDownLatch latch) {
        synchronized (first) {
            meet(latch);
            synchronized (second) {
                garbage = null;
            }
        }
    }

    static void lockBoth(ReentrantLock first, ReentrantLock second, CountDownLatch latch) {
        first.lock();
        meet(latch);
        second.lock();
    }

    static void spin() {
        while (true) {}
    }

    static void pass() {
        synchronized (gate) {
            passes++;
        }
    }

    static void heat() {
        while (true) {
            synchronized (badge) {
                pass();
            }
        }
    }

    static void close() {
        synchronized (gate) {
            while (true) {
                java.util.concurrent.locks.LockSupport.park();
            }
        }
    }

    static void collect() {
        while (true) {
            System.gc();
            java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
        }
    }

    static void leak() {
        for (int i = 0; i < 100_000; i++) {
            kept.add(new Leak());
            java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
        }
    }

    static void churn() {
        while (true) {
            garbage = new byte[1 << 16];
            java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
        }
    }

    public static void main(String[] args) throws Exception {
        Object a = new Object();
        Object b = new Object();
        ReentrantLock c = new ReentrantLock();
        ReentrantLock d = new ReentrantLock();
        CountDownLatch latch = new CountDownLatch(5);
        Thread[] stuck = {
            start("monitor-1", () -> enterBoth(a, b, latch)),
            start("monitor-2", () -> enterBoth(b, a, latch)),
            start("lock-1", () -> lockBoth(c, d, latch)),
            start("lock-2", () -> lockBoth(d, c, latch)),
        };
        Node list = null;
        for (int i = 0; i < 12_000; i++) {
            list = new Node(i % 100 == 0 ? null : list);
            kept.add(list);
        }
        kept.add(new StringBuilder("2retnuh-drowssap").reverse().toString().getBytes("UTF-8"));
        System.gc();
        for (int i = 0; i < 400; i++) {
            garbage = new byte[1 << 16];
        }
        meet(latch);
        for (Thread thread : stuck) {
            while (thread.getState() == Thread.State.RUNNABLE) {
                Thread.sleep(1);
            }
        }
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = input.readLine()) != null; System.out.println(line)) {
            if (line.equals("spin")) {
                start("spinner", Target::spin);
            } else if (line.equals("heat")) {
                start("hot", Target::heat);
            } else if (line.equals("close")) {
                start("closer", Target::close);
            } else if (line.equals("collect")) {
                start("collector", Target::collect);
            } else if (line.equals("leak")) {
                start("leaker", Target::leak);
            } else if (line.equals("churn")) {
                start("churner", Target::churn);
            }
        }
        // Keeps the variable alive, and so a root, through collections.
        garbage = list;
    }
}
