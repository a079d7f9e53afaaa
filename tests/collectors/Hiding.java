import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicReferenceArray;
import sun.misc.Unsafe;

/** While cycles run, keeps moving old objects into new ones, where only a barrier can tell the marker of them. */
final class Hiding {
    static final int COUNT = 20_000;

    static final class Box {
        Object content;

        Box(Object content) {
            this.content = content;
        }

        Box moved() {
            Box next = new Box(content);
            content = null;
            return next;
        }
    }

    final Box[] stored = new Box[COUNT], copied = new Box[COUNT], window = new Box[COUNT / 10];
    final AtomicReferenceArray<Box> swapped = new AtomicReferenceArray<>(COUNT), compared = new AtomicReferenceArray<>(COUNT);
    final Reference<?>[] weak = new Reference<?>[COUNT];
    final Unsafe unsafe;
    final long referent;

    Hiding() throws Exception {
        Field instance = Unsafe.class.getDeclaredField("theUnsafe");
        instance.setAccessible(true);
        unsafe = (Unsafe) instance.get(null);
        referent = unsafe.objectFieldOffset(Reference.class.getDeclaredField("referent"));
        Object[] promoted = new Object[COUNT];
        for (int index = 0; index < COUNT; index++) {
            stored[index] = new Box(new int[] {index});
            copied[index] = new Box(new int[] {index});
            swapped.set(index, new Box(new int[] {index}));
            compared.set(index, new Box(new int[] {index}));
            weak[index] = new WeakReference<>(promoted[index] = new int[] {index});
        }
        Script.sink = promoted;
        System.gc();
        Script.sink = null;
    }

    void move(int index) {
        stored[index] = stored[index].moved();
        System.arraycopy(new Box[] {copied[index].moved()}, 0, copied, index, 1);
        swapped.getAndSet(index, swapped.get(index).moved());
        compared.compareAndSet(index, compared.get(index), compared.get(index).moved());
        Object fetched = index % 2 == 0 ? weak[index].get() : unsafe.getObject(weak[index], referent);
        window[index % window.length] = new Box(fetched);
        check(stored[index].content, index);
        check(copied[index].content, index);
        check(swapped.get(index).content, index);
        check(compared.get(index).content, index);
        if (fetched != null) {
            check(fetched, index);
        }
    }

    static void check(Object content, int index) {
        if (((int[]) content)[0] != index) {
            throw new AssertionError(index);
        }
    }

    static void run(int cycles) throws Exception {
        for (int cycle = 0; cycle < cycles; cycle++) {
            Hiding hiding = new Hiding();
            Thread collecting = new Thread(System::gc);
            collecting.start();
            for (int index = 0; collecting.isAlive(); index = (index + 1) % COUNT) {
                hiding.move(index);
            }
        }
        System.out.println("hidden and found");
    }
}
