// flags: -Xmx32m
import java.lang.ref.*;
import java.util.*;
import java.util.concurrent.*;

/** Soft, weak and phantom references, finalizers, cleaners and the weak string table. */
@SuppressWarnings("deprecation")
public class References {
    static final BlockingQueue<String> EVENTS = new LinkedBlockingQueue<>();
    static volatile Phoenix risen;

    static class Phoenix {
        final int[] payload = {42};

        @Override protected void finalize() {
            risen = this;
            EVENTS.add("finalized on " + Thread.currentThread().getName());
        }
    }

    static class Clumsy implements Cloneable {
        @Override protected void finalize() {
            EVENTS.add("clumsy");
            throw new IllegalStateException();
        }

        Object copy() throws Exception { return clone(); }
    }

    public static void main(String[] args) throws Exception {
        ReferenceQueue<Object> queue = new ReferenceQueue<>();
        Object kept = new Object();
        WeakReference<Object> strong = new WeakReference<>(kept, queue), weak = new WeakReference<>(new Object(), queue);
        SoftReference<byte[]> soft = new SoftReference<>(new byte[4 << 20], queue);
        PhantomReference<Object> watching = new PhantomReference<>(kept, null);
        System.gc();
        System.out.println((strong.get() == kept) + " " + weak.get() + " " + (soft.get() != null) + " " + (queue.remove() == weak));
        System.out.println(strong.refersTo(kept) + " " + weak.refersTo(null) + " " + watching.refersTo(kept) + " " + watching.get());
        strong.clear();
        System.out.println(strong.get() + " " + queue.poll() + " " + strong.enqueue() + " " + (queue.poll() == strong));

        try {
            List<byte[]> hog = new ArrayList<>();
            while (true) hog.add(new byte[1 << 20]);
        } catch (OutOfMemoryError expected) {
            System.out.println("soft before the error: " + soft.get() + " " + (queue.remove() == soft));
        }

        Phoenix phoenix = new Phoenix();
        WeakReference<Object> weakPhoenix = new WeakReference<>(phoenix);
        PhantomReference<Object> phantom = new PhantomReference<>(phoenix, queue);
        phoenix = null;
        System.gc();
        System.out.println(EVENTS.take() + " " + risen.payload[0] + " " + weakPhoenix.get() + " " + queue.poll());
        risen = null;
        Reference<?> enqueued;
        do System.gc(); while ((enqueued = queue.remove(10)) == null);
        System.runFinalization();
        System.out.println((enqueued == phantom) + " " + risen + " " + EVENTS);

        new Clumsy().copy();
        System.gc();
        System.out.println(EVENTS.take() + " " + EVENTS.take());

        Cleaner cleaner = Cleaner.create();
        cleaner.register(new Object(), () -> EVENTS.add("cleaned"));
        System.gc();
        System.out.println(EVENTS.take());

        WeakReference<String> interned = new WeakReference<>(new StringBuilder("only").append(args.length).toString().intern());
        Map<Object, String> map = new WeakHashMap<>(Map.of(kept, "kept", new Object(), "lost"));
        System.gc();
        while (map.size() > 1) Thread.yield();
        System.out.println(interned.get() + " " + map.values() + " " + (new String("kept").intern() == "kept"));
        Reference.reachabilityFence(kept);
        Reference.reachabilityFence(cleaner);
    }
}
