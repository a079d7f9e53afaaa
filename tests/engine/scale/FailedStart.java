import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Prints what a thread whose stack cannot be had adds to the counts. */
public class FailedStart {
    public static void main(String[] args) {
        ThreadMXBean bean = ManagementFactory.getThreadMXBean();
        long started = bean.getTotalStartedThreadCount();
        int peak = bean.getPeakThreadCount(), live = bean.getThreadCount();
        // No machine has the memory for this, or the addresses for both of the stacks of such a thread.
        Thread thread = new Thread(null, () -> {}, "huge", 1L << 46);
        try {
            thread.start();
        } catch (OutOfMemoryError error) {
            System.out.print(error.getMessage().split(":")[0] + " " + thread.getState() + " ");
        }
        System.out.printf("%d %d %d%n", bean.getTotalStartedThreadCount() - started, bean.getPeakThreadCount() - peak, bean.getThreadCount() - live);
    }
}
