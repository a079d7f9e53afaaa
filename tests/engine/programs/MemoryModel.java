import java.lang.invoke.VarHandle;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicIntegerArray;

/** Outcomes that the Java memory model forbids, each tried often enough for its loop to be compiled. */
public class MemoryModel {
    static final int ROUNDS = 100_000;

    static final class Pair {
        volatile int left, right;
        int plainLeft, plainRight;
    }

    record Frozen(int value) {}

    static int data;
    static volatile int published;
    static volatile long wide;
    static volatile boolean stop;
    static Frozen racy = new Frozen(1);

    interface Side {
        int run(Pair pair);
    }

    static void together(Runnable first, Runnable second) throws InterruptedException {
        Thread other = new Thread(first);
        other.start();
        second.run();
        other.join();
    }

    /** Each side stores and then loads the other's variable: both cannot miss the other's store. */
    static int bothMissed(Side first, Side second) throws InterruptedException {
        Pair[] pairs = new Pair[ROUNDS];
        java.util.Arrays.setAll(pairs, round -> new Pair());
        int[][] seen = new int[2][ROUNDS];
        AtomicIntegerArray reached = new AtomicIntegerArray(2);
        java.util.function.IntConsumer run = side -> {
            for (int round = 0; round < ROUNDS; round++) {
                if (round % 1000 == 0) {
                    reached.set(side, round);
                    while (reached.get(1 - side) < round) Thread.yield();
                }
                seen[side][round] = (side == 0 ? first : second).run(pairs[round]);
            }
        };
        together(() -> run.accept(0), () -> run.accept(1));
        int missed = 0;
        for (int round = 0; round < ROUNDS; round++) missed += seen[0][round] + seen[1][round] == 0 ? 1 : 0;
        return missed;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println("volatile stores passed by loads: "
                + bothMissed(pair -> { pair.left = 1; return pair.right; }, pair -> { pair.right = 1; return pair.left; }));
        System.out.println("fenced stores passed by loads: " + bothMissed(
                pair -> { pair.plainLeft = 1; VarHandle.fullFence(); return pair.plainRight; },
                pair -> { pair.plainRight = 1; VarHandle.fullFence(); return pair.plainLeft; }));

        AtomicInteger stale = new AtomicInteger(), torn = new AtomicInteger(), unfinished = new AtomicInteger();
        together(() -> {
            for (int round = 1; round <= 5 * ROUNDS; round++) {
                data = round;
                published = round;
                wide = round % 2 == 0 ? 0 : -1;
                racy = new Frozen(round);
            }
            stop = true;
        }, () -> {
            while (!stop) {
                if (published > data) stale.incrementAndGet();
                long value = wide;
                if (value != 0 && value != -1) torn.incrementAndGet();
                if (racy.value() == 0) unfinished.incrementAndGet();
            }
        });
        System.out.println("stale " + stale + ", torn " + torn + ", unfinished " + unfinished);
    }
}
