import static support.Cases.show;

import java.io.*;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;
import java.util.concurrent.atomic.AtomicInteger;
import support.Cases.Action;

/** An object is finalized only if its construction got as far as Object's constructor (JLS 12.6.1). */
@SuppressWarnings("deprecation")
public class Finalizable {
    static final AtomicInteger FINALIZED = new AtomicInteger();
    static volatile Object sink;

    static class Base implements Serializable {}

    static class Mortal extends Base {
        Mortal(int unused) {}

        Mortal() { this(fail()); }

        Mortal(String late) { fail(); }

        @Override protected void finalize() { FINALIZED.incrementAndGet(); }
    }

    static int fail() { throw new IllegalStateException(); }

    static void count(String label, int times, Action action) {
        show(label, () -> {
            for (int i = 0; i < times; i++) {
                try {
                    action.run();
                } catch (IllegalStateException expected) {
                    // It is the object left behind that counts.
                }
            }
            // The second phantom is queued only after all that the first collection found.
            for (int i = 0; i < 2; i++) {
                ReferenceQueue<Object> queue = new ReferenceQueue<>();
                sink = new PhantomReference<>(new Object(), queue);
                System.gc();
                queue.remove();
            }
            System.runFinalization();
            // The finalizer thread may be in the middle of the last one.
            for (int waited = 0; FINALIZED.get() % times != 0 && waited < 10_000; waited++) Thread.sleep(1);
            return FINALIZED.getAndSet(0);
        });
    }

    public static void main(String[] args) throws Throwable {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        sun.misc.Unsafe unsafe = (sun.misc.Unsafe) field.get(null);
        MethodHandle handle = MethodHandles.lookup().findConstructor(Mortal.class, MethodType.methodType(void.class, int.class));

        // Base's constructor is compiled before it meets a finalizer.
        for (int i = 0; i < 20_000; i++) sink = new Base();
        count("by reflection", 50, () -> Mortal.class.getDeclaredConstructor(int.class).newInstance(1));
        count("constructed", 5_000, () -> new Mortal(1));
        count("by handle", 500, () -> handle.invoke(1));
        count("failed after Object's constructor", 500, () -> new Mortal("late"));
        count("failed before it", 500, () -> new Mortal());
        count("failed in an argument", 500, () -> new Mortal(fail()));
        count("never constructed", 500, () -> unsafe.allocateInstance(Mortal.class));
        count("written and read", 20, () -> {
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            new ObjectOutputStream(bytes).writeObject(unsafe.allocateInstance(Mortal.class));
            new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
        });
    }
}
