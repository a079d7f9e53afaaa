import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;

/** States, interrupts, parking, uncaught exceptions, stop and suspend. */
@SuppressWarnings({"deprecation", "removal"})
public class ThreadLife {
    interface Action { void run() throws Exception; }

    static volatile long progress;

    static void attempt(String what, Action action) {
        try {
            action.run();
            System.out.println(what + ": returned, interrupted " + Thread.interrupted());
        } catch (Throwable thrown) {
            System.out.println(what + ": " + thrown + ", interrupted " + Thread.interrupted());
        }
    }

    static void await(Thread thread, Thread.State state) {
        while (thread.getState() != state) Thread.yield();
    }

    static void interruptWhile(String what, Thread.State state, Action action) throws Exception {
        Thread thread = new Thread(() -> attempt(what, action));
        thread.start();
        await(thread, state);
        thread.interrupt();
        thread.join();
        attempt(what + " when interrupted already", () -> { Thread.currentThread().interrupt(); action.run(); });
    }

    public static void main(String[] args) throws Exception {
        Thread main = Thread.currentThread();
        System.out.println(main + " " + main.getId() + " " + main.getState() + " " + main.getThreadGroup().getParent());
        Object lock = new Object();
        Thread blocked = new Thread(() -> { synchronized (lock) { System.out.println("entered"); } }, "blocked");
        System.out.println(blocked.getState() + " " + blocked.isAlive());
        synchronized (lock) {
            blocked.start();
            await(blocked, Thread.State.BLOCKED);
            blocked.interrupt();
            System.out.println(blocked.isAlive() + " " + Thread.getAllStackTraces().containsKey(blocked));
        }
        blocked.join();
        System.out.println(blocked.getState() + " " + blocked.isAlive() + " " + blocked.getThreadGroup());
        attempt("restart", blocked::start);

        interruptWhile("sleep", Thread.State.TIMED_WAITING, () -> Thread.sleep(Long.MAX_VALUE));
        interruptWhile("wait", Thread.State.WAITING, () -> { synchronized (lock) { lock.wait(); } });
        interruptWhile("timed wait", Thread.State.TIMED_WAITING, () -> { synchronized (lock) { lock.wait(Long.MAX_VALUE); } });
        interruptWhile("park", Thread.State.WAITING, () -> { while (!Thread.currentThread().isInterrupted()) LockSupport.park(); });
        interruptWhile("take", Thread.State.WAITING, () -> new LinkedBlockingQueue<>().take());
        interruptWhile("poll", Thread.State.TIMED_WAITING, () -> new SynchronousQueue<>().poll(1, TimeUnit.DAYS));
        attempt("sleep 0 when interrupted", () -> { main.interrupt(); Thread.sleep(0); });
        attempt("negative sleep", () -> Thread.sleep(-1));
        attempt("permit", () -> { LockSupport.unpark(main); LockSupport.unpark(main); LockSupport.park(); });
        attempt("past deadline", () -> { LockSupport.parkUntil(1); LockSupport.parkUntil(0); LockSupport.parkNanos(-1); });
        attempt("unpark nobody", () -> { LockSupport.unpark(new Thread()); LockSupport.unpark(blocked); });
        long before = System.nanoTime();
        Thread.sleep(20);
        System.out.println("slept enough " + (System.nanoTime() - before >= 20_000_000));

        Thread failing = new Thread(() -> { throw new IllegalStateException("lost"); }, "failing");
        failing.setUncaughtExceptionHandler((thread, thrown) -> System.out.println(thread.getName() + " " + thrown));
        failing.start();
        failing.join();

        Thread spinner = new Thread(() -> {
            try { while (true) progress++; } catch (ThreadDeath thrown) { System.out.println("spinner " + thrown); }
        });
        spinner.start();
        while (progress == 0) Thread.yield();
        spinner.suspend();
        Thread.sleep(5);
        long seen = progress;
        System.gc();
        Thread.sleep(10);
        System.out.println("suspended " + (seen == progress));
        System.out.println(java.lang.management.ManagementFactory.getThreadMXBean().getThreadInfo(spinner.getId()).isSuspended());
        spinner.resume();
        while (progress == seen) Thread.yield();
        spinner.stop();
        spinner.join();
        Thread sleeper = new Thread(() -> {
            try { Thread.sleep(100_000); } catch (Throwable thrown) { System.out.println("sleeper " + thrown); }
        });
        sleeper.start();
        await(sleeper, Thread.State.TIMED_WAITING);
        sleeper.stop();
        sleeper.join();

        Set<String> names = new TreeSet<>();
        for (Thread thread : Thread.getAllStackTraces().keySet()) {
            if (List.of("main", "Finalizer", "Reference Handler", "Signal Dispatcher").contains(thread.getName())) {
                names.add(thread.getName() + " " + thread.getThreadGroup().getName() + " " + thread.isDaemon());
            }
        }
        System.out.println(names);

        Thread daemon = new Thread(() -> { while (true) progress++; });
        daemon.setDaemon(true);
        daemon.start();
        new Thread(() -> attempt("outlive main", main::join)).start();
    }
}
