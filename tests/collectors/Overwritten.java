import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Field;
import sun.misc.Unsafe;

/** While a cycle marks, compiled code stores the former value of a final field, which nothing else holds. */
final class Overwritten {
    static final int[] CONSTANT = {42};
    static int[] stored;

    static void store() {
        stored = CONSTANT;
    }

    static void warmUp() {
        for (int call = 0; call < 100_000; call++) {
            store();
        }
        stored = null;
    }

    static long collections() {
        return ManagementFactory.getGarbageCollectorMXBeans().stream().mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
    }

    static void run() throws Exception {
        Field instance = Unsafe.class.getDeclaredField("theUnsafe"), constant = Overwritten.class.getDeclaredField("CONSTANT");
        instance.setAccessible(true);
        Unsafe unsafe = (Unsafe) instance.get(null);
        warmUp();
        System.gc();
        unsafe.putObject(unsafe.staticFieldBase(constant), unsafe.staticFieldOffset(constant), new int[] {7});
        long before = collections();
        Thread collecting = new Thread(System::gc);
        collecting.start();
        while (collections() == before) {
            Thread.sleep(1);
        }
        store();
        collecting.join();
        System.gc();
        System.out.println("stored " + stored[0]);
    }
}
