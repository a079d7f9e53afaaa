import java.lang.reflect.*;
import java.util.*;
import java.util.function.*;

/** Each method named `case...` throws a NullPointerException. Prints its method, bci and message. */
public class Nulls {
    static Nulls none;
    static int[][] grid = new int[3][];
    static boolean yes = true;
    Nulls next;
    Nulls[] many = new Nulls[400];
    long wide;
    int index;

    static Nulls nothing(String s, Object[] o, StringBuilder b, Integer i, long l) { return null; }
    static int zero() { return 0; }
    private void secret() {}
    static Nulls ring() { Nulls n = new Nulls(); n.next = n; return n; }

    void caseParameter(long l, Nulls n) { n.index = 1; }
    void caseAssignedParameter(long l, Nulls n) { n = none; n.wide = 1; }
    void caseMaybeAssigned(long l, Nulls n) { if (!yes) n = this; n.secret(); }
    void caseAssignedInElse(long l, Nulls n) { if (yes) l++; else n = this; n.secret(); }
    void caseAssignedInLoop(long l, Nulls n) { for (int i = 0; i < 2; i++) { n.secret(); n = this; } }
    void caseInHandler(long l, Nulls n) { Nulls m = null; try { throw new Error(); } catch (Error e) { m.secret(); } }
    void caseThis(long l, Nulls n) { next.next = null; }
    static void caseStaticParameter(long l, Nulls n) { n.toString(); }
    static void caseStatic(long l, Nulls n) { l = none.wide; }
    static void caseLocal(long l, Nulls n) { String s = null; s.indexOf("", 1); }
    static void caseInterface(long l, Nulls n) { List<String> s = null; s.add(0, ""); }
    static void caseBuilder(long l, Nulls n) { StringBuilder b = null; b.append(b); }
    static void caseCall(long l, Nulls n) { nothing("", null, null, 1, 2).index++; }
    static void caseCallInChain(long l, Nulls n) { ring().many[zero()].index = 1; }
    static void caseLongChain(long l, Nulls n) { ring().next.next.next.next.next.many[300].secret(); }
    static void caseIndexes(long l, Nulls n) { int[] a = {1}; int i = 0; grid[a[i]][2] = 1; }
    static void caseComputedIndex(long l, Nulls n) { int i = 0; i = grid[i + 1].length; }
    static void caseNewArray(long l, Nulls n) { (new Nulls[20])[10].secret(); }
    static void caseNewObject(long l, Nulls n) { new Nulls().next.secret(); }
    static void caseTernary(long l, Nulls n) { (yes ? n : none).secret(); }
    static void caseTernaryLater(long l, Nulls n) { (yes ? n : none).index = 5; }
    static void caseTernaryArgument(long l, Nulls n) { n.equals(yes ? none : n); }
    static void caseTernaryAfterLoop(long l, Nulls n) { while (l < 2) l++; (yes ? n : none).secret(); }
    void caseAssignedLater(long l, Nulls n) { do { n.wide = yes ? 1 : 2; n = this; } while (l > 0); }
    static void caseNestedIndexes(long l, Nulls n) { int[] a = {0}; grid[a[a[a[a[a[a[a[0]]]]]]]][0] = 1; }
    static void caseLongArrayChain(long l, Nulls n) { (new Nulls[1][1][1][1][1][1][1])[0][0][0][0][0][0][0].secret(); }
    static void caseCast(long l, Nulls n) { Object o = n; ((String) o).length(); }
    static void caseLiteral(long l, Nulls n) { ((Nulls) null).secret(); }
    static void caseThrow(long l, Nulls n) { Error e = null; throw e; }
    static void caseMonitor(long l, Nulls n) { synchronized (n) { l++; } }
    static void caseUnbox(long l, Nulls n) { Supplier<Long> s = () -> null; l = s.get(); }
    static void caseBytes(long l, Nulls n) { boolean[] b = null; yes = b[0]; }
    static void caseDoubles(long l, Nulls n) { double[] d = null; d[0] = 1; }
    static void caseArrayClone(long l, Nulls n) { String[] s = null; s.clone(); }
    static void caseSwitch(long l, Nulls n) { switch ((int) l) { case 0: n = none; case 1: n.secret(); default: } }
    static void caseExplicit(long l, Nulls n) { throw new NullPointerException(); }

    public static void main(String[] arguments) throws Exception {
        Field backtrace = Throwable.class.getDeclaredField("backtrace");
        backtrace.setAccessible(true);
        for (Method method : Nulls.class.getDeclaredMethods()) {
            if (!method.getName().startsWith("case")) continue;
            try {
                method.invoke(new Nulls(), 0L, null);
            } catch (InvocationTargetException wrapper) {
                // HotSpot keeps each frame's bci in the upper half of an int.
                int bci = ((int[]) ((Object[]) backtrace.get(wrapper.getCause()))[1])[0] >>> 16;
                System.out.println(method.getName() + "\t" + bci + "\t" + wrapper.getCause().getMessage());
            }
        }
    }
}
