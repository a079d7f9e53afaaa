// flags: -XX:-OmitStackTraceInFastThrow
import java.util.Arrays;
import java.util.function.IntUnaryOperator;

/** Exceptions from compiled and inlined code have the interpreter's messages and traces, and find the same handlers. */
public class CompiledExceptions {
    static final int HOT = 20_000;
    static final Object LOCK = new Object();
    static final int[] NUMBERS = {1, 2, 3};
    static final Object[] STRINGS = new String[1];
    static int finallies, depth;

    static int fault(int kind, int i) {
        Object value = i < 0 ? (Object) i : "text";
        int[] numbers = i < 0 && kind == 0 ? null : NUMBERS;
        switch (kind) {
            case 0: return numbers.length;
            case 1: return numbers[i < 0 ? i : 1];
            case 2: return 7 / (i + 1);
            case 3: return ((CharSequence) value).length();
            case 4: STRINGS[0] = value; return 0;
            case 5: return new int[Math.min(i, 2)].length;
            default: return check(i);
        }
    }

    static int check(int i) {
        if (i < 0) throw new IllegalStateException("negative");
        return i;
    }

    static int unguarded(int kind, int i) {
        return fault(kind, i) + 1;
    }

    static synchronized int guarded(int kind, int i) {
        try {
            synchronized (LOCK) {
                return fault(kind, i) + 2;
            }
        } catch (ArithmeticException | ArrayStoreException caught) {
            return -caught.getStackTrace()[0].getLineNumber();
        } finally {
            finallies++;
        }
    }

    /** Some handlers ignore their exception, and the others must still get all of it. */
    static int ignored(int kind, int i) {
        try {
            try {
                return fault(kind, i);
            } catch (NullPointerException | ClassCastException unused) {
                return -1;
            } catch (ArithmeticException used) {
                return used.getStackTrace().length + used.getMessage().length();
            }
        } catch (IndexOutOfBoundsException unused) {
            return -2;
        } catch (ArrayStoreException usedLate) {
            if (finallies++ == HOT) throw usedLate;
            return -3;
        }
    }

    static String outcome(IntUnaryOperator call, int i) {
        try {
            return String.valueOf(call.applyAsInt(i));
        } catch (RuntimeException thrown) {
            return thrown + " " + Arrays.toString(thrown.getStackTrace());
        }
    }

    static long recurse(long a, double b, int c, Object d, long e, float f, int g) {
        depth++;
        return g == 0 ? a + (long) b + c + e + (long) f : recurse(a + 1, b, c, d, e, f, g - 1) + 1;
    }

    public static void main(String[] arguments) {
        for (int kind = 0; kind < 7; kind++) {
            int chosen = kind;
            for (IntUnaryOperator call : new IntUnaryOperator[] {i -> unguarded(chosen, i), i -> guarded(chosen, i)}) {
                for (int i = 0; i < HOT; i++) call.applyAsInt(i);
                String first = null;
                for (int i = 0; i < 300; i++) {
                    String outcome = outcome(call, -1);
                    if (!outcome.equals(first)) System.out.println(first = outcome);
                }
            }
        }
        System.out.println(finallies + " " + Thread.holdsLock(LOCK) + " " + Thread.holdsLock(CompiledExceptions.class));
        for (int kind = 0; kind < 5; kind++) {
            int chosen = kind, hash = finallies = 0;
            for (int i = 0; i < 3 * HOT; i++) hash = hash * 31 + outcome(at -> ignored(chosen, at), i % 2 - 1).hashCode();
            System.out.println(hash);
        }
        long sum = 0;
        for (int round = 0; round < 4; round++) {
            for (int i = 0; i < HOT / 10; i++) sum += recurse(i, 1.5, 2, LOCK, 1L << 40, 3.5f, 10);
            try {
                recurse(0, 0, 0, null, 0, 0, -1);
            } catch (StackOverflowError error) {
                System.out.println("overflow in " + error.getStackTrace()[1].getMethodName() + " " + (depth > 1000) + " " + sum);
            }
        }
    }
}
