/** Calls a generated program's methods, with tame arguments at first and later with some that its code has not seen. */
public abstract class Runner {
    static final int ROUNDS = 900;
    static final int TAME_ROUNDS = 600;
    static final long[] LONGS = {0, -1, Long.MIN_VALUE, Long.MAX_VALUE, Integer.MIN_VALUE, 1L << 32};
    static final double[] DOUBLES = {0, -0.0, Double.NaN, Double.NEGATIVE_INFINITY, 3e9, -1e19, Double.MIN_VALUE};

    int total;
    Box kept = new Box(1);
    final int[] table = new int[9];
    final byte[] bytes = new byte[8];
    Shape[] shapes = {new Square(2), new Square(3)};

    abstract int m2(int p, long l, double d, Shape shape, int[] array, Box box);

    abstract int m3(int p, long l, double d, Shape shape, int[] array, Box box);

    abstract int m4(int p, long l, double d, Shape shape, int[] array, Box box);

    static int apply(java.util.function.IntUnaryOperator operator, int value) {
        return operator.applyAsInt(value);
    }

    static boolean isOdd(int value) {
        return (value & 1) != 0;
    }

    static int describe(RuntimeException exception) {
        return exception.getClass().getName().length();
    }

    long run() {
        long sum = 0;
        for (int round = 0; round < ROUNDS; round++) {
            boolean tame = round < TAME_ROUNDS;
            long l = tame ? round * 1001L : LONGS[round % LONGS.length];
            double d = tame ? round / 8.0 : DOUBLES[round % DOUBLES.length];
            Shape shape = tame ? new Square(round) : round % 31 == 0 ? null : round % 2 == 0 ? new Circle(round) : x -> -x;
            int[] array = !tame && round % 41 == 0 ? null : new int[tame ? 9 : round % 11];
            Box box = !tame && round % 43 == 0 ? null : new Box(round);
            if (round == ROUNDS - 50) shapes = new Square[] {new Square(5), new Square(6)};
            for (int method = 2; method <= 4; method++) {
                try {
                    sum = sum * 31 + switch (method) {
                        case 2 -> m2(round, l, d, shape, array, box);
                        case 3 -> m3(round, l, d, shape, array, box);
                        default -> m4(round, l, d, shape, array, box);
                    };
                } catch (RuntimeException exception) {
                    sum = sum * 31 + describe(exception);
                }
            }
            if (kept == null) kept = new Box(round);
            sum += total + kept.value + java.util.Arrays.hashCode(array) + (box == null ? 0 : box.wide);
            if (Thread.holdsLock(this) || Thread.holdsLock(kept)) throw new AssertionError("a lock is held");
        }
        return sum + java.util.Arrays.hashCode(table) + java.util.Arrays.hashCode(bytes);
    }

    public static void main(String[] seeds) throws Exception {
        for (long seed = Long.parseLong(seeds[0]); seed < Long.parseLong(seeds[1]); seed++) {
            Runner program = (Runner) Class.forName("P" + seed).getDeclaredConstructor().newInstance();
            System.out.println(seed + " " + program.run());
        }
    }
}

interface Shape {
    int area(int scale);
}

interface Round extends Shape {}

class Square implements Shape {
    final int side;

    Square(int side) {
        this.side = side;
    }

    public int area(int scale) {
        return side * side + scale;
    }
}

record Circle(int radius) implements Round {
    public int area(int scale) {
        return radius * 3 / (scale | 2);
    }
}

final class Box {
    int value;
    long wide;
    double real;
    byte small;
    Box next;

    Box(int value) {
        this.value = value;
    }

    Box(int value, Box next) {
        this(value);
        this.next = next;
    }

    synchronized int add(int amount) {
        return value += amount;
    }
}

final class Failure extends RuntimeException {
    final int code;

    Failure(int code) {
        super(null, null, false, false);
        this.code = code;
    }
}
