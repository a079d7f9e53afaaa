// flags: -Xbatch -XX:-OmitStackTraceInFastThrow
import java.util.function.IntToLongFunction;

/** Loops that are unrolled, or whose bounds are checked before they start, stop and fail at the right iteration. */
public class CompiledLoops {
    static final int SIZE = 150, ROUNDS = 2500, LATE = 2400;
    static final int[] NUMBERS = new int[SIZE];

    static final class Link {
        final int value;
        final Link next;

        Link(int value, Link next) {
            this.value = value;
            this.next = next;
        }
    }

    static long steps(int round) {
        long sum = 0;
        int length = SIZE - round % 9;
        for (int i = round % 3; i < length; i++) sum = sum * 31 + NUMBERS[i];
        for (int i = length - 1; i >= round % 4; i -= 3) sum = sum * 33 + NUMBERS[i];
        for (int i = 0; i <= 2 * length; i += 2) sum = sum * 35 + i;
        for (int i = length; i > 0; i--) sum = sum * 37 + i;
        return sum;
    }

    /** The counter comes as near to wrapping as it can, and late on, does wrap. */
    static long extremes(int round) {
        long sum = 0;
        int top = Integer.MAX_VALUE - round % 9, bottom = Integer.MIN_VALUE + round % 9;
        for (int i = top - SIZE; i < top; i++) sum = sum * 31 + i;
        for (int i = bottom + SIZE; i > bottom; i--) sum = sum * 31 + i;
        for (int i = bottom, end = round < LATE ? bottom + SIZE : bottom + 1; i < end; i++) sum = sum * 31 + i;
        int last = round < LATE ? top - 5 : Integer.MAX_VALUE;
        for (int i = last - SIZE; i <= last; i += 2) {
            if (i < 0) break;
            sum = sum * 31 + i;
        }
        return sum;
    }

    static long searches(int round) {
        int wanted = NUMBERS[SIZE - 1 - round % 11], at = 0;
        while (NUMBERS[at] != wanted) at++;
        long seen = 0;
        for (int i = 0; i < SIZE; i++) {
            seen = seen * 3 + NUMBERS[i];
            if (i > 100 && (NUMBERS[i] + round) % 16 == 0) break;
        }
        // This one has written before it leaves, so its last iteration must not run twice.
        int[] counts = new int[SIZE];
        for (int i = 0; ; i++) {
            counts[i] += i;
            if (i == at) break;
        }
        return seen * 31 + counts[at];
    }

    static long links(int round) {
        Link first = null;
        for (int i = 0; i < SIZE + round % 5; i++) first = new Link(i ^ round, first);
        long sum = 0;
        for (Link link = first; link != null; link = link.next) sum = sum * 31 + link.value;
        return sum;
    }

    static long indexes(int round) {
        int[] target = new int[SIZE];
        int late = round < LATE ? 0 : round % 7 - 3, shift = round % 5, stride = round < LATE ? 3 : late;
        long sum = 0;
        try {
            for (int i = SIZE - 1; i >= shift + late; i--) target[Math.abs(i)] += NUMBERS[i - shift];
        } catch (ArrayIndexOutOfBoundsException expected) {
            sum += 1;
        }
        try {
            for (int i = 0; i < SIZE; i++) target[i] ^= NUMBERS[SIZE - 1 + late - i];
        } catch (ArrayIndexOutOfBoundsException expected) {
            sum += 2;
        }
        try {
            for (int i = 0; i < SIZE / 3; i++) target[i] -= NUMBERS[i * stride + 2] + NUMBERS[(i << 1) + late];
        } catch (ArrayIndexOutOfBoundsException expected) {
            sum += 4;
        }
        return sum * 31 + java.util.Arrays.hashCode(target);
    }

    static long choices(int round) {
        long sum = round;
        for (int number : NUMBERS) {
            long wide = (long) number * round;
            sum = (number & 1) != 0 ? (sum >>> 1) ^ 0xedb88320L : sum >>> 1;
            sum += wide % 4 == 0 ? wide / 8 : 3 * wide + 1;
            sum += number % 2 != 0 ? number / 2 : number % 8;
        }
        return sum;
    }

    static int hash(int... parts) {
        int hash = 1;
        for (int i = 0; i < parts.length; i++) hash = hash * 31 + 1000 / parts[i];
        return hash;
    }

    /** Loops of a few known iterations, one of which does not keep its pace, in a loop long enough for thorough code. */
    static long few(int round) {
        long sum = 0;
        for (int turn = 0; turn < (round % 50 == 0 ? 5000 : 1); turn++) {
            for (int x = -1; x <= 1; x++) {
                for (int y = 2; y > 0; y--) {
                    if (x == y) continue;
                    if (x + y + turn % 7 == 8) break;
                    sum = sum * 31 + NUMBERS[5 + x * y];
                }
            }
            for (int i = 0, tries = 0; i < 3; i++) if (tries++ < 20) i--; else sum += tries;
            try {
                sum += hash() + hash(turn + 1, 7, round < LATE ? 3 : turn % 3);
            } catch (ArithmeticException thrown) {
                sum += thrown.getStackTrace()[0].getLineNumber();
            }
        }
        return sum;
    }

    public static void main(String[] arguments) {
        java.util.Random random = new java.util.Random(1);
        java.util.Arrays.setAll(NUMBERS, index -> index == 7 ? Integer.MIN_VALUE : random.nextInt());
        IntToLongFunction[] groups = {CompiledLoops::steps, CompiledLoops::extremes, CompiledLoops::searches,
            CompiledLoops::links, CompiledLoops::indexes, CompiledLoops::choices, CompiledLoops::few};
        for (IntToLongFunction group : groups) {
            long sum = 0;
            for (int round = 0; round < ROUNDS; round++) sum = sum * 31 + group.applyAsLong(round);
            System.out.println(sum);
        }
    }
}
