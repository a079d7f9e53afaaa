import java.lang.reflect.Field;
import java.nio.*;
import java.util.*;
import sun.misc.Unsafe;

/** sun.misc.Unsafe on fields, statics, arrays and raw memory. */
@SuppressWarnings({"deprecation", "removal"})
public class UnsafeAccess {
    static class Holder {
        static long total = 5;
        static Object shared = "shared";
        boolean z; byte b; char c; short s; int i = 1; long j; float f; double d; Object o;
    }

    static class Lazy {
        static { System.out.println("initialised"); }
    }

    static Unsafe unsafe;

    static long offset(String name) throws Exception {
        return unsafe.objectFieldOffset(Holder.class.getDeclaredField(name));
    }

    public static void main(String[] args) throws Exception {
        Field instance = Unsafe.class.getDeclaredField("theUnsafe");
        instance.setAccessible(true);
        unsafe = (Unsafe) instance.get(null);

        Holder h = (Holder) unsafe.allocateInstance(Holder.class);
        System.out.println(h.i);
        unsafe.putBoolean(h, offset("z"), true);
        unsafe.putByteVolatile(h, offset("b"), (byte) -2);
        unsafe.putChar(h, offset("c"), '\ufffe');
        unsafe.putShort(h, offset("s"), (short) -4);
        unsafe.putOrderedInt(h, offset("i"), -5);
        unsafe.putLongVolatile(h, offset("j"), -6L << 40);
        unsafe.putFloat(h, offset("f"), 7.5f);
        unsafe.putDouble(h, offset("d"), -8.25);
        System.gc();
        unsafe.putObject(h, offset("o"), new StringBuilder("young"));
        System.out.println(List.of(h.z, h.b, (int) h.c, h.s, h.i, h.j, h.f, h.d, h.o));
        System.out.println(List.of(unsafe.getBooleanVolatile(h, offset("z")), unsafe.getByte(h, offset("b")),
            (int) unsafe.getChar(h, offset("c")), unsafe.getShortVolatile(h, offset("s")), unsafe.getInt(h, offset("i")),
            unsafe.getLong(h, offset("j")), unsafe.getFloat(h, offset("f")), unsafe.getDouble(h, offset("d"))));
        System.out.println(List.of(unsafe.compareAndSwapInt(h, offset("i"), 0, 1), unsafe.compareAndSwapInt(h, offset("i"), -5, 1),
            unsafe.getAndAddLong(h, offset("j"), 3), unsafe.compareAndSwapObject(h, offset("o"), null, "x"),
            unsafe.getAndSetObject(h, offset("o"), "new"), h.i, h.j, h.o));

        Field total = Holder.class.getDeclaredField("total"), shared = Holder.class.getDeclaredField("shared");
        unsafe.getAndAddLong(unsafe.staticFieldBase(total), unsafe.staticFieldOffset(total), 2);
        System.out.println(Holder.total + " " + unsafe.getObject(unsafe.staticFieldBase(shared), unsafe.staticFieldOffset(shared)));
        System.out.println(unsafe.shouldBeInitialized(Lazy.class) + " " + unsafe.shouldBeInitialized(int[].class));
        unsafe.ensureClassInitialized(Lazy.class);
        System.out.println(unsafe.shouldBeInitialized(Lazy.class) + " " + unsafe.addressSize() + " " + unsafe.pageSize());

        String[] texts = {"a", "b"};
        System.out.println(unsafe.getObject(texts, (long) Unsafe.ARRAY_OBJECT_BASE_OFFSET + Unsafe.ARRAY_OBJECT_INDEX_SCALE));
        long block = unsafe.allocateMemory(16);
        unsafe.setMemory(block, 16, (byte) 1);
        unsafe.putLong(block + 3, 0x0807060504030201L);
        block = unsafe.reallocateMemory(block, 1 << 20);
        unsafe.copyMemory(block, block + 2, 12);
        byte[] bytes = new byte[16];
        unsafe.copyMemory(null, block, bytes, Unsafe.ARRAY_BYTE_BASE_OFFSET, 16);
        System.out.println(Arrays.toString(bytes) + " " + unsafe.compareAndSwapInt(null, block, 0x01010101, 9) + " " + unsafe.getInt(block));
        unsafe.freeMemory(block);

        ByteBuffer direct = ByteBuffer.allocateDirect(64).order(ByteOrder.BIG_ENDIAN);
        direct.asLongBuffer().put(new long[] {1, 2, 3, 4, 5, 6, 7, 8});
        int[] ints = new int[16];
        char[] chars = new char[32];
        direct.asIntBuffer().get(ints);
        direct.asCharBuffer().get(chars);
        System.out.println(Arrays.toString(ints) + " " + Arrays.hashCode(chars));

        for (Class<?> type : List.of(Number.class, List.class, int.class, int[].class, Class.class)) {
            try {
                unsafe.allocateInstance(type);
            } catch (Exception thrown) {
                System.out.println(thrown);
            }
        }
        try {
            unsafe.objectFieldOffset(total);
        } catch (IllegalArgumentException thrown) {
            System.out.println(thrown);
        }
        try {
            unsafe.allocateMemory(1L << 60);
        } catch (OutOfMemoryError thrown) {
            System.out.println(thrown);
        }
        try {
            unsafe.throwException(new java.io.IOException("unchecked"));
        } catch (Exception thrown) {
            System.out.println(thrown);
        }
        System.out.println(unsafe.getLoadAverage(new double[3], 3));
    }
}
