// flags: --add-exports=java.base/jdk.internal.perf=ALL-UNNAMED
import java.lang.reflect.*;
import java.nio.*;

/** The counters that the class library can publish and read. */
public class PerfCounters {
    static Object perf;

    static void call(String name, Object... arguments) throws Exception {
        for (Method method : perf.getClass().getMethods()) {
            if (!method.getName().equals(name) || method.getParameterCount() != arguments.length) continue;
            try {
                ByteBuffer buffer = (ByteBuffer) method.invoke(perf, arguments);
                System.out.println(name + " " + buffer.getInt(0) + (name.equals("attach") ? "" : " " + buffer.capacity()));
            } catch (InvocationTargetException wrapped) {
                System.out.println(name + " " + wrapped.getCause());
            }
        }
    }

    public static void main(String[] args) throws Exception {
        perf = Class.forName("jdk.internal.perf.Perf").getMethod("getPerf").invoke(null);
        call("createLong", "test.count", 3, 1, 5L);
        call("createLong", "test.count", 3, 1, 5L);
        call("createLong", "test.other", 9, 1, 5L);
        call("createString", "test.variable", 3, 5, "hi", 10);
        call("createString", "test.constant", 1, 5, "hello");
        call("attach", 0, "r");
        call("attach", Integer.MAX_VALUE, "r");
    }
}
