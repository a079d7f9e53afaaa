import java.util.*;
import java.util.concurrent.*;

/** Many threads alive at once, and a collection in their midst. The argument gives their number. */
public class ManyThreads {
    public static void main(String[] args) throws Exception {
        int count = Integer.parseInt(args[0]);
        CountDownLatch started = new CountDownLatch(count), released = new CountDownLatch(1);
        Queue<Integer> results = new ConcurrentLinkedQueue<>();
        List<Thread> threads = new ArrayList<>();
        for (int index = 0; index < count; index++) {
            int own = index;
            threads.add(new Thread(() -> {
                int[] held = {own};
                started.countDown();
                try {
                    released.await();
                } catch (InterruptedException impossible) {
                    throw new AssertionError(impossible);
                }
                results.add(held[0]);
            }));
        }
        threads.forEach(Thread::start);
        started.await();
        System.gc();
        System.out.println(Thread.activeCount() - 1);
        released.countDown();
        for (Thread thread : threads) thread.join();
        System.out.println(new TreeSet<>(results).size() + " " + Thread.activeCount());
    }
}
