/** Asks for safepoints while another thread runs long loops without calls. -Xlog:safepoint shows how long each took to begin. */
public class HotLoops {
    static final int[] numbers = new int[32 << 20];
    static volatile long sink;

    static void loops() {
        long sum = 0;
        for (int i = 0; i < 100_000_000; i++) sum += i ^ (sum >> 3);
        for (long i = 0; i < 100_000_000; i++) sum += i ^ (sum >> 5);
        for (int i = 0; i < 10_000; i++) for (int j = 0; j < 10_000; j++) sum += j ^ (sum >> 7);
        for (int i = 0; i < numbers.length; i++) numbers[i] += 3;
        sink = sum;
    }

    public static void main(String[] args) throws InterruptedException {
        Thread worker = new Thread(() -> {
            while (true) loops();
        });
        worker.setDaemon(true);
        worker.start();
        Thread.sleep(1000);
        for (int i = 0; i < 500; i++) {
            Thread.getAllStackTraces();
            Thread.sleep(5);
        }
    }
}
