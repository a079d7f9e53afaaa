import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Recursions that fit HotSpot's default stack fit here too, while their methods move between the tiers. */
public class DeepRecursion {
    static MethodHandle handle;

    static int throughHandle(int depth) throws Throwable {
        return depth == 0 ? 0 : 1 + (int) handle.invokeExact(depth - 1);
    }

    public static void main(String[] args) throws Throwable {
        handle = MethodHandles.lookup().findStatic(DeepRecursion.class, "throughHandle", MethodType.methodType(int.class, int.class));
        for (int round = 0; round < 10; round++) {
            System.out.println(throughHandle(2500) + " " + "ab".repeat(500).matches("(a|b)*"));
        }
    }
}
