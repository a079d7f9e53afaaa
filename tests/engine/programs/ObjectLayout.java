// flags: -XX:AutoBoxCacheMax=2000
import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.reflect.*;
import java.util.*;
import sun.misc.Unsafe;

/** What libraries assume about the insides of objects. It holds for references of either width. */
public class ObjectLayout {
    static class Mixed { byte a; long b; int c; short d; char e; boolean f; double g; Object h; }
    static class Wide { long a; }
    static class InItsGap extends Wide { byte b; }
    static class InWhatIsLeft extends InItsGap { int c; short d; byte e; byte f; }
    static class Odd { int a; byte b; }
    static class AfterOdd extends Odd { long c; }
    static class BetweenBoth extends AfterOdd { byte d; short e; int f; }

    public static void main(String[] arguments) throws Exception {
        Field instance = Unsafe.class.getDeclaredField("theUnsafe");
        instance.setAccessible(true);
        Unsafe unsafe = (Unsafe) instance.get(null);
        for (Class<?> type : List.of(Mixed.class, InItsGap.class, InWhatIsLeft.class, BetweenBoth.class, String.class)) {
            for (Field field : type.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers()) && field.getType().isPrimitive()) {
                    System.out.println(field + " at " + unsafe.objectFieldOffset(field));
                }
            }
        }

        // Reflection hides AccessibleObject.override, so libraries that set it use HotSpot's offset.
        Field closed = String.class.getDeclaredField("value");
        unsafe.putBoolean(closed, 12, true);
        System.out.println(Arrays.toString((byte[]) closed.get("open")));

        HotSpotDiagnosticMXBean bean = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        for (String flag : List.of("ObjectAlignmentInBytes", "UseCompressedClassPointers", "CompactStrings")) {
            System.out.println(flag + " = " + bean.getVMOption(flag).getValue());
        }
        for (int number : new int[] {2000, 2001}) {
            System.out.println(number + " is cached: " + (Integer.valueOf(number) == Integer.valueOf(number)));
        }
    }
}
