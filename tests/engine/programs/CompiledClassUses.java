// flags: -Xbatch
import java.io.InputStream;
import java.lang.ref.WeakReference;
import java.util.function.Supplier;

/** Compiled code that has looked at an object's class, and will again, keeps that class loaded in between. */
public class CompiledClassUses {
    public static class Base {}

    public static class Derived extends Base {}

    public interface Filler {}

    static final class Loader extends ClassLoader {
        Loader() {
            super(null);
        }

        Class<?> copy(Class<?> original) {
            try (InputStream file = original.getResourceAsStream(original.getName() + ".class")) {
                byte[] bytes = file.readAllBytes();
                return defineClass(null, bytes, 0, bytes.length);
            } catch (java.io.IOException unreadable) {
                throw new AssertionError(unreadable);
            }
        }
    }

    static final Object[] FILLERS = new Object[200];
    /** So many that none is inlined, since code with inlining keeps more of its locals. */
    static final Runnable[] CALLS = {() -> collect(), () -> collect(), () -> collect(), () -> collect()};
    static Object only;
    static boolean collects;
    static int turn;

    /** Other classes take the place of any that was unloaded. */
    static void collect() {
        if (!collects) return;
        for (int round = 0; round < 3; round++) System.gc();
        java.util.Arrays.setAll(FILLERS, index -> new Loader().copy(Filler.class));
    }

    static Object classOf() {
        Object object = only;
        only = null;
        if (object instanceof Thread || object == null) return null;
        CALLS[turn++ & 3].run();
        return object.getClass();
    }

    static Object superclass() {
        Class<?> type = (Class<?>) only;
        only = null;
        if (type.isArray()) return null;
        CALLS[turn++ & 3].run();
        return type.isInterface() ? type.isPrimitive() ? null : "an interface" : type.getSuperclass();
    }

    /** Keeping a class is no reason to keep the object that it came from. */
    static boolean outlivesItsObject(WeakReference<Object> weak) {
        Class<?> type = only.getClass();
        only = null;
        CALLS[turn++ & 3].run();
        return type != weak.getClass() && !type.isArray() && weak.refersTo(null);
    }

    static void prepare(boolean passesClass) throws Exception {
        Loader loader = new Loader();
        loader.copy(Base.class);
        Class<?> derived = loader.copy(Derived.class);
        only = passesClass ? derived : derived.getConstructor().newInstance();
    }

    public static void main(String[] arguments) throws Exception {
        Object[] usual = {"text", 1, 2L}, classes = {String.class, Runnable.class, Long.class};
        for (boolean passesClass : new boolean[] {false, true}) {
            Supplier<Object> use = passesClass ? CompiledClassUses::superclass : CompiledClassUses::classOf;
            collects = false;
            for (int round = 0; round < 9000; round++) {
                only = (passesClass ? classes : usual)[round % 3];
                use.get();
            }
            prepare(passesClass);
            collects = true;
            System.out.println(use.get());
        }
        for (int round = 9000; round >= 0; round--) {
            collects = round == 0;
            only = round % 3 == 0 ? new Object() : round % 3 == 1 ? new Base() : new Derived();
            boolean outlives = outlivesItsObject(new WeakReference<>(round % 2 == 0 ? only : null));
            if (collects) System.out.println(outlives);
        }
    }
}
