import static support.Cases.attempt;
import static support.Cases.show;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.*;
import java.util.List;

/** Calls, fields and arrays through reflection, with every conversion. */
public class ReflectiveCalls {
    static final Object[] VALUES = {true, (byte) -2, '\uffff', (short) -4, 16_777_217, Long.MAX_VALUE, 1.5f, -2.5, "text", null};
    static final Class<?>[] TYPES = {boolean.class, byte.class, char.class, short.class, int.class, long.class, float.class,
        double.class, String.class};

    static boolean echo(boolean value) { return value; }
    static byte echo(byte value) { return value; }
    static char echo(char value) { return value; }
    static short echo(short value) { return value; }
    static int echo(int value) { return value; }
    static long echo(long value) { return value; }
    static float echo(float value) { return value; }
    static double echo(double value) { return value; }
    static String echo(String value) { return value; }

    abstract static class Base {
        Base() {}
        abstract String name();
        private String own() { return "base"; }
        void fail() { throw new IllegalStateException("inside"); }
    }

    static class Derived extends Base {
        final long fixed;
        Derived(long first, double second, Object third) { fixed = first / (long) second; }
        String name() { return "derived " + fixed; }
        String own() { return "derived"; }
    }

    record Frozen(int value) {}

    static Object printable(Object value) {
        return value instanceof Character letter ? "char " + (int) letter : value == null ? null : value.getClass().getSimpleName() + " " + value;
    }

    static void conversions() {
        for (Class<?> type : TYPES) {
            Object array = Array.newInstance(type, 1);
            for (Object value : VALUES) {
                show(type + " from " + printable(value), () -> printable(ReflectiveCalls.class.getDeclaredMethod("echo", type).invoke(null, value)));
                show("  stored", () -> { Array.set(array, 0, value); return printable(Array.get(array, 0)); });
            }
            show("  as int", () -> Array.getInt(array, 0));
            show("  as float", () -> Array.getFloat(array, 0));
            show("  as double", () -> Array.getDouble(array, 0));
            show("  as boolean", () -> Array.getBoolean(array, 0));
            show("  from byte", () -> { Array.setByte(array, 0, (byte) -1); return Array.get(array, 0); });
            show("  from char", () -> { Array.setChar(array, 0, '\u8000'); return Array.getLong(array, 0); });
            show("  from float", () -> { Array.setFloat(array, 0, 0.25f); return Array.get(array, 0); });
        }
    }

    static void arrays() {
        show("length", () -> Array.getLength("text"));
        show("null", () -> Array.getLength(null));
        show("index", () -> Array.get(new int[1], 1));
        attempt("negative index", () -> Array.set(new String[1], -1, 5));
        show("negative", () -> Array.newInstance(int.class, -1));
        show("void", () -> Array.newInstance(void.class, 1));
        show("no type", () -> Array.newInstance(null, 1));
        show("grid", () -> Array.newInstance(int[].class, 2, 1));
        show("negative below empty", () -> Array.newInstance(int.class, 0, -3));
        show("no dimensions", () -> Array.newInstance(int.class, new int[0]));
        show("255", () -> Array.newInstance(int.class, new int[255]).getClass().getName().length());
        show("256", () -> Array.newInstance(int[].class, new int[255]));
    }

    public static void main(String[] arguments) throws Exception {
        conversions();
        arrays();
        Constructor<Derived> constructor = Derived.class.getDeclaredConstructor(long.class, double.class, Object.class);
        Derived derived = constructor.newInstance(12, 4f, null);
        Method name = Base.class.getDeclaredMethod("name");
        show("virtual", () -> name.invoke(derived));
        show("private", () -> Base.class.getDeclaredMethod("own").invoke(derived));
        show("throws", () -> Base.class.getDeclaredMethod("fail").invoke(derived));
        show("null receiver", () -> name.invoke(null));
        show("wrong receiver", () -> name.invoke("text"));
        show("too many", () -> name.invoke(derived, 1));
        show("too few", () -> constructor.newInstance());
        show("constructor throws", () -> constructor.newInstance(1, 0, null));
        show("abstract", () -> Base.class.getDeclaredConstructor().newInstance());
        show("interface", () -> List.class.getMethod("size").invoke(List.of(1, 2)));
        show("array receiver", () -> Object.class.getMethod("getClass").invoke(new int[0]));
        show("inaccessible", () -> Object.class.getDeclaredMethod("clone").invoke("text"));
        MethodHandle handle = MethodHandles.zero(int.class);
        show("polymorphic", () -> MethodHandle.class.getMethod("invokeExact", Object[].class).invoke(handle, (Object) null));
        for (Object owner : List.of(derived, new Frozen(1))) {
            Field field = owner.getClass().getDeclaredFields()[0];
            field.setAccessible(true);
            show("final " + field.getName(), () -> { field.setInt(owner, 9); return field.get(owner); });
        }
        long total = 0;
        for (int i = 0; i < 100; i++) {
            total += name.invoke(constructor.newInstance(i, 1, null)).hashCode();
        }
        System.out.println("through generated accessors " + total);
    }
}
