import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/** Has the given jmap dump this VM with 500 MB live, and measures the longest that a waking thread is held up. */
public class DumpStall {
    record Node(Node next, long key, long check, long padding) {}

    static final int NODE_BYTES = 40, CHAIN = 8, ROUNDS = 5;
    static final Node[] table = new Node[(500 << 20) / (CHAIN * NODE_BYTES + 4)];

    public static void main(String[] args) throws Exception {
        for (int i = 0; i < table.length * CHAIN; i++) table[i / CHAIN] = new Node(table[i / CHAIN], i, ~i, 0);
        System.gc();
        long[] stalls = new long[ROUNDS], finishes = new long[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            String pid = String.valueOf(ProcessHandle.current().pid());
            Process jmap = new ProcessBuilder(args[0], "-dump:format=b,file=heap.hprof", pid).start();
            long start = System.nanoTime(), last = start;
            do {
                Thread.sleep(1);
                long now = System.nanoTime();
                stalls[round] = Math.max(stalls[round], now - last);
                last = now;
            } while (jmap.isAlive() || System.nanoTime() - last > 1_000_000);
            finishes[round] = last - start;
            if (jmap.exitValue() != 0) throw new IllegalStateException("jmap failed");
            Files.delete(Path.of("heap.hprof"));
        }
        System.out.printf("longest stall %.0f ms, dump finished after %.0f ms%n", medianMillis(stalls), medianMillis(finishes));
    }

    static double medianMillis(long[] nanos) {
        Arrays.sort(nanos);
        return nanos[nanos.length / 2] / 1e6;
    }
}
