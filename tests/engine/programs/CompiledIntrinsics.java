import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.VarHandle;
import java.lang.ref.WeakReference;
import java.lang.reflect.Array;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.function.IntToLongFunction;

/** Methods that the compiler replaces give what their own code gives, corner cases included. */
public class CompiledIntrinsics {
    static final long[] LONGS = {0, 1, -1, 7, -7, Integer.MIN_VALUE, Integer.MAX_VALUE, Long.MIN_VALUE, Long.MAX_VALUE, 0x123456789abcdefL};
    static final double[] DOUBLES = {0.0, -0.0, 0.5, -1.5, 2.5, Double.NaN, Double.POSITIVE_INFINITY, -1e30, 4.9e-324};
    static final String[] TEXTS = {"", "a", "abcabd", "abcabc", "caf\u00e9", "\u5783\u573e", "a longer text, with abd near its end"};
    static final Object[] OBJECTS = {null, "text", 1, new int[2], new String[] {"a"}, new Object[] {"a", 1}, int.class, Runnable.class};
    static final VarHandle WORDS = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);
    static final VarHandle NUMBERS = MethodHandles.arrayElementVarHandle(int[].class);
    static final VarHandle REFERENCES = MethodHandles.arrayElementVarHandle(Object[].class);
    static final MethodHandle[] OF_OBJECT = findHandles();

    static long integers(int i) {
        long a = LONGS[i % 10], b = LONGS[i / 10 % 10];
        int x = (int) a, y = (int) b;
        long sum = x / 2 + x / -7 + x % 10 + x / Integer.MIN_VALUE + x % -16 + a / 3 + a % 1000 + a / Long.MIN_VALUE + a / -4;
        if (y != 0) sum += x / y + x % y + a / b + a % b;
        sum = sum * 31 + Math.multiplyHigh(a, b) + Long.rotateRight(a, y) + Integer.rotateLeft(x, y) + Math.abs(x) + Math.abs(a);
        return sum * 31 + Long.numberOfTrailingZeros(a) + Integer.numberOfLeadingZeros(x) + Integer.reverseBytes(x) + Long.bitCount(a);
    }

    static long reals(int i) {
        double a = DOUBLES[i % 9], b = DOUBLES[i / 9 % 9];
        double[] results = {Math.min(a, b), Math.max(a, b), Math.floor(a), Math.ceil(a), Math.rint(a), Math.sqrt(a), a % b,
            Math.fma(a, b, 0.1), Math.max((float) a, (float) b), (float) a % (float) b, (int) a, (long) (float) b, Math.abs(a),
            a < b ? 1 : a >= b ? 2 : 3, a == b ? 1 : 0, StrictMath.sin(a), StrictMath.pow(a, b), StrictMath.log(a),
            StrictMath.atan2(a, b), StrictMath.IEEEremainder(a, b), StrictMath.expm1(a), Math.acos(a)};
        return Arrays.hashCode(results);
    }

    static long texts(int i) {
        String a = TEXTS[i % 7], b = TEXTS[i / 7 % 7];
        String joined = new StringBuilder(a).append(b).append('x').toString();
        long sum = a.compareTo(b) + 3 * a.indexOf(b) + 5 * joined.indexOf("abd", i % 5) + 7 * joined.indexOf('c', i % 9) + (a.equals(b) ? 1 : 0);
        sum += StandardCharsets.UTF_8.encode(java.nio.CharBuffer.wrap(joined.toCharArray())).hashCode() + joined.compareTo(a + b + "y");
        return sum * 31 + new String(joined.toCharArray()).hashCode() + Arrays.hashCode(joined.getBytes(StandardCharsets.UTF_8));
    }

    /** Strings of every length around a word's, which differ at each place or nowhere. */
    static long orders(int i) {
        String a = "\0bcdefghij\0".substring(0, i % 12);
        char[] letters = "\0bcdefghij\0".substring(0, i / 12 % 12).toCharArray();
        if (i / 144 % 13 < letters.length) letters[i / 144 % 13] = '\u00ff';
        String b = new String(letters);
        return a.compareTo(b) + 1000L * b.compareTo(a) + 7 * a.compareTo("") + 11 * "".compareTo(b) + 13 * a.compareTo("\0b");
    }

    static long copies(int i) {
        long[] longs = LONGS.clone();
        char[] letters = i == 11_990 ? null : "abcdefghij".toCharArray();
        int length = i < 11_900 ? i % 5 : (int) LONGS[i % 10], to = i < 11_950 ? i / 5 % 7 : (int) LONGS[i / 3 % 10];
        try {
            System.arraycopy(letters, i % 3, letters, to, length);
            System.arraycopy(LONGS, to, longs, i % 4, length);
            return Arrays.hashCode(longs) + Arrays.hashCode(letters);
        } catch (ArrayIndexOutOfBoundsException refused) {
            return refused.getMessage().hashCode();
        } catch (NullPointerException refused) {
            return -1;
        }
    }

    static long objects(int i) {
        Object a = OBJECTS[i % 8], b = OBJECTS[i / 8 % 8];
        Class<?> type = a instanceof Class<?> named ? named : a == null ? Object.class : a.getClass();
        boolean[] facts = {type.isInstance(b), type.isArray(), type.isInterface(), type.isPrimitive(),
            b != null && type.isAssignableFrom(b.getClass()), b != null && b.getClass() == String.class,
            System.identityHashCode(a) == System.identityHashCode(b), new WeakReference<>(a).refersTo(b)};
        long sum = Arrays.hashCode(facts) + Array.getLength(Array.newInstance(String.class, i & 3));
        Class<?> late = i < 11_990 ? type : Thread.State.class;
        sum = sum * 31 + late.getModifiers() + Runnable.class.getModifiers() + String.valueOf(late.getSuperclass()).hashCode();
        try {
            Object[] target = i % 3 == 0 ? new String[2] : new Object[2];
            System.arraycopy(a, 0, target, i % 2, i % 400 == 399 ? -1 : a instanceof Object[] all ? all.length : 1);
            return sum + Arrays.hashCode(target.clone());
        } catch (RuntimeException refused) {
            return sum + refused.getClass().getName().length();
        }
    }

    static long handles(int i) {
        byte[] bytes = new byte[11];
        int[] numbers = {i, 2};
        Object[] references = {"a", null};
        WORDS.set(bytes, i % 4, LONGS[i % 10]);
        long sum = (long) WORDS.get(bytes, i % 3) + (int) NUMBERS.getAndAdd(numbers, 0, 5) + (int) NUMBERS.compareAndExchange(numbers, 1, i % 3, 9);
        NUMBERS.setVolatile(numbers, 0, (int) NUMBERS.getAcquire(numbers, 0) + (int) NUMBERS.getAndSet(numbers, 1, 4));
        VarHandle.fullFence();
        sum += REFERENCES.compareAndSet(references, i % 2, null, TEXTS[i % 7]) ? 1 : 0;
        return sum + Arrays.hashCode(numbers) + Arrays.hashCode(references);
    }

    static long boxes(int i) {
        long value = i % 3 == 0 ? LONGS[i % 10] : i % 300 - 150;
        Integer number = (int) value, same = (int) value;
        Long wide = value, equal = value;
        boolean isSmall = value == (byte) value;
        Object array = i < 11_990 ? OBJECTS[3 + i % 3] : OBJECTS[i % 8];
        try {
            return 31L * number + wide + (isSmall && number == same && wide == equal ? 7 : 0) + Array.getLength(array);
        } catch (NullPointerException | IllegalArgumentException refused) {
            return refused.getClass().getName().length();
        }
    }

    static long matrices(int i) {
        try {
            int rows = i < 11_900 ? i % 4 : i % 7 - 2, columns = i < 11_900 ? i / 4 % 5 : i % 1000 == 999 ? 100_000 : i % 5 - 1;
            byte[][] bytes = new byte[rows][columns];
            String[][][] texts = new String[columns][rows][];
            for (int row = 0; row < rows && columns > 0; row++) bytes[row][columns - 1] = (byte) (i + row);
            return Arrays.deepHashCode(bytes) + 3L * Arrays.deepHashCode(texts) + texts.getClass().getName().length();
        } catch (NegativeArraySizeException refused) {
            return refused.getMessage().hashCode();
        }
    }

    /** Handles that are no constants, one for each way to find a method. */
    static long varying(int i) {
        try {
            Object receiver = i >= 11_990 && i % 3 == 0 ? null : i / 5 % 2 == 0 ? TEXTS[i % 7] : java.nio.CharBuffer.wrap(TEXTS[i % 7]);
            return (int) OF_OBJECT[i % 5].invokeExact(receiver);
        } catch (NullPointerException | ClassCastException refused) {
            return refused.getClass().getName().length();
        } catch (Throwable unexpected) {
            throw new AssertionError(unexpected);
        }
    }

    static MethodHandle[] findHandles() {
        MethodHandles.Lookup lookup = MethodHandles.lookup();
        MethodType number = MethodType.methodType(int.class), ofObject = number.appendParameterTypes(Object.class);
        try {
            MethodHandle[] found = {lookup.findVirtual(Object.class, "hashCode", number),
                lookup.findVirtual(CharSequence.class, "length", number), lookup.findVirtual(String.class, "length", number),
                lookup.findStatic(java.util.Objects.class, "hashCode", ofObject), lookup.findVirtual(java.nio.Buffer.class, "limit", number)};
            return Arrays.stream(found).map(handle -> handle.asType(ofObject)).toArray(MethodHandle[]::new);
        } catch (ReflectiveOperationException missing) {
            throw new AssertionError(missing);
        }
    }

    public static void main(String[] arguments) {
        IntToLongFunction[] groups = {CompiledIntrinsics::integers, CompiledIntrinsics::reals, CompiledIntrinsics::texts,
            CompiledIntrinsics::orders, CompiledIntrinsics::copies, CompiledIntrinsics::objects, CompiledIntrinsics::handles,
            CompiledIntrinsics::boxes, CompiledIntrinsics::matrices, CompiledIntrinsics::varying};
        for (IntToLongFunction group : groups) {
            long sum = 0;
            for (int i = 0; i < 12_000; i++) sum = sum * 31 + group.applyAsLong(i);
            System.out.println(sum);
        }
    }
}
