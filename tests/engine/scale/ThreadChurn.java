import java.nio.file.*;

/** Starts and ends as many threads as its argument says, and prints resident kilobytes after each quarter. */
public class ThreadChurn {
    public static void main(String[] args) throws Exception {
        for (int quarter = 0; quarter < 4; quarter++) {
            for (int batch = 0; batch < Integer.parseInt(args[0]) / 40; batch++) {
                Thread[] threads = new Thread[10];
                for (int index = 0; index < threads.length; index++) {
                    threads[index] = new Thread(Thread::yield);
                    threads[index].start();
                }
                for (Thread thread : threads) thread.join();
            }
            for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
                if (line.startsWith("VmRSS")) System.out.println(line.replaceAll("\\D", ""));
            }
        }
    }
}
