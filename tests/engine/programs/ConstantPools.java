// flags: --add-opens java.base/java.lang=ALL-UNNAMED --add-exports java.base/jdk.internal.reflect=ALL-UNNAMED
import static support.Cases.show;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Comparator;

/** Every query of reflection's constant pool, on every entry of a class and on those just outside. */
public class ConstantPools {
    static class Sample {
        static Object[] values = {70_000, 1L << 40, 1.5f, 2.5, "text"};
    }

    public static void main(String[] arguments) throws Exception {
        Method getter = Class.class.getDeclaredMethod("getConstantPool");
        getter.setAccessible(true);
        Object pool = getter.invoke(new Sample().getClass());
        Method[] queries = pool.getClass().getDeclaredMethods();
        Arrays.sort(queries, Comparator.comparing(Method::getName));
        int size = (Integer) pool.getClass().getMethod("getSize").invoke(pool);
        for (int index = 0; index <= size; index++) {
            for (Method query : queries) {
                String name = query.getName();
                // The answer depends on what the VM happens to have loaded so far.
                boolean varies = name.endsWith("IfLoaded");
                if (Modifier.isPublic(query.getModifiers()) && query.getParameterCount() == 1 && !varies) {
                    try {
                        Object answer = query.invoke(pool, index);
                        show(index + " " + name, () -> answer);
                    } catch (InvocationTargetException refused) {
                        if (name.equals("getUTF8At")) System.out.println(index + " " + refused.getCause());
                    }
                }
            }
        }
    }
}
