// flags: -XX:MetaspaceSize=8m -Xms256m -Xmn128m
// not with: -XX:+UseConcMarkSweepGC
// A cycle of CMS unloads only classes that have grown old, and nothing here does.
import java.lang.ref.WeakReference;
import support.Assembler;

/** Class metadata alone brings about the collection that frees it, long before the heap is full. */
public class MetaspaceThreshold {
    public static void main(String[] arguments) throws InterruptedException {
        byte[] bytes = Assembler.assemble("class Bulky public\nmethod run()V static = " + "nop; ".repeat(40_000) + "return");
        WeakReference<Class<?>> first = new WeakReference<>(new Assembler("").define("Bulky", bytes));
        for (int i = 0; i < 400; i++) {
            new Assembler("").define("Bulky", bytes);
        }
        // A concurrent collector may still be at work. Asking `get` meanwhile would keep the class alive.
        for (int waited = 0; waited < 1000 && !first.refersTo(null); waited++) Thread.sleep(10);
        System.out.println("unloaded: " + (first.get() == null));
    }
}
