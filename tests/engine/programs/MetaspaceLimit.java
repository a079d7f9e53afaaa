// flags: -XX:MaxMetaspaceSize=10m
import java.util.ArrayList;
import java.util.List;
import support.Assembler;

/** Dropped classes make room for others, and kept ones end in an error that the program survives. */
public class MetaspaceLimit {
    public static void main(String[] arguments) throws Exception {
        int count = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 2_000;
        // Each has 40 KB of code, so that a short run passes the limit several times over.
        byte[] bytes = Assembler.assemble("class Bulky public\nmethod run()V static = " + "nop; ".repeat(count > 2_000 ? 1 : 40_000) + "return");
        class Loader extends ClassLoader {
            Class<?> define() {
                return defineClass("Bulky", bytes, 0, bytes.length);
            }
        }
        for (int i = 0; i < count; i++) {
            new Loader().define();
        }
        System.out.println("dropped classes fit");
        List<Class<?>> kept = new ArrayList<>();
        try {
            while (true) kept.add(new Loader().define());
        } catch (OutOfMemoryError error) {
            kept.clear();
            System.out.println(error);
        }
        System.out.println(new Loader().define());
    }
}
