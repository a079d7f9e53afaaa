import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;

/** Code that is running while the compiler's guesses and assumptions break must carry on as if interpreted. */
public class CompiledGuesses {
    static final int HOT = 60_000;

    static class Base {
        int value() { return 1; }
    }

    static class Late extends Base {
        @Override int value() { return 1000; }
    }

    static class Later extends Late {
        @Override int value() { return 1_000_000; }
    }

    static volatile Base shared = new Late();
    static Object escaped;

    static final class Pair {
        long number;
        Object other;
    }

    static Base create(String name) {
        try {
            return (Base) Class.forName("CompiledGuesses$" + name).getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
    }

    /** A new subclass appears during a call from the loop that relies on there being none. */
    static long overriddenDuringCall() {
        long sum = 0;
        for (int i = 0; i < HOT; i++) {
            Pair pair = new Pair();
            pair.number = i;
            if (i % 100 == 0) replaceAt(i);
            sum += ((Late) shared).value() + pair.number;
        }
        return sum;
    }

    static void replaceAt(int i) {
        if (i == HOT - 500) shared = create("Later");
    }

    static long removedObjects(int i, double real) {
        Pair inner = new Pair(), outer = new Pair();
        double[] reals = {real, -real};
        outer.other = inner;
        inner.number = i * 3_000_000_000L;
        synchronized (inner) {
            synchronized (inner) {
                if (i == HOT - 1) {
                    escaped = outer;
                    System.out.println("locked " + Thread.holdsLock(inner) + ", same " + (outer.other == inner) + ", " + reals[1]);
                }
            }
        }
        return ((Pair) outer.other).number + (long) reals[0];
    }

    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(int.class, 1));
    static final MethodHandle INVOKER = SITE.dynamicInvoker();

    static long retargeted() throws Throwable {
        long sum = 0;
        for (int i = 0; i < HOT; i++) {
            if (i % 10_000 == 9_999) SITE.setTarget(MethodHandles.constant(int.class, i).asType(MethodType.methodType(int.class)));
            sum += (int) INVOKER.invokeExact();
        }
        return sum;
    }

    static synchronized long loopsInsideLocks(Object lock) {
        long sum = 0;
        synchronized (lock) {
            for (int i = 0; i < HOT; i++) for (int j = 0; j < 5; j++) sum += i ^ j;
            sum += Thread.holdsLock(lock) && Thread.holdsLock(CompiledGuesses.class) ? 1 : 0;
        }
        return sum;
    }

    static int sumUntilZero(int[] values, int limit) {
        int sum = 0;
        for (int i = 0; i < limit; i++) {
            if (values[i] == 0) break;
            sum += values[i];
        }
        return sum;
    }

    static int stridesPastTheEnd(byte[] values, int from, int step) {
        int count = 0;
        for (int i = from; i < values.length; i += step) count += 1 + values[i];
        return count;
    }

    public static void main(String[] arguments) throws Throwable {
        System.out.println(overriddenDuringCall());
        long sum = 0;
        for (int i = 0; i < HOT; i++) sum += removedObjects(i, i / 4.0);
        System.out.println(sum + " " + ((Pair) ((Pair) escaped).other).number + " " + Thread.holdsLock(((Pair) escaped).other));
        System.out.println(retargeted());
        Object lock = new Object();
        System.out.println(loopsInsideLocks(lock) + " " + Thread.holdsLock(lock) + " " + Thread.holdsLock(CompiledGuesses.class));

        int[] values = {1, 2, 3, 0};
        for (int i = 0; i < HOT; i++) sum += sumUntilZero(values, 4) + stridesPastTheEnd(new byte[9], 1, 1 + i % 3);
        System.out.println(sumUntilZero(values, 100) + " " + sumUntilZero(null, 0));
        for (int step : new int[] {Integer.MAX_VALUE, -1}) {
            try {
                System.out.println(stridesPastTheEnd(new byte[9], 1, step));
            } catch (ArrayIndexOutOfBoundsException expected) {
                System.out.println(expected.getMessage());
            }
        }
    }
}
