import java.util.*;

/** System.arraycopy and clone, with every way in which they fail. */
public class ArrayCopies {
    static void copy(Object source, int from, Object target, int to, int length) {
        try {
            System.arraycopy(source, from, target, to, length);
        } catch (RuntimeException thrown) {
            System.out.print(thrown + " ");
        }
        System.out.println(Arrays.deepToString(new Object[] {target}));
    }

    public static void main(String[] args) {
        int[] ints = {1, 2, 3, 4, 5};
        String[] texts = {"a", "b", "c", null};
        copy(ints, 0, ints, 1, 4);
        copy(ints, 2, ints, 0, 3);
        copy(texts, 0, texts, 1, 3);
        copy(new double[] {1.5, 2.5}, 1, new double[2], 0, 1);
        copy(new char[] {'x', 'y'}, 0, new char[] {'a', 'b', 'c'}, 1, 2);
        for (Object array : new Object[] {ints, texts, new boolean[3]}) {
            int[][] ranges = {{-1, 0, 1}, {0, -1, 1}, {0, 0, -1}, {3, 0, 3}, {0, 3, 3}, {9, 0, 0}, {3, 3, 0}, {1, 1, Integer.MAX_VALUE}};
            for (int[] range : ranges) copy(array, range[0], array, range[1], range[2]);
        }
        Object[] kinds = {null, "text", new int[1], new long[1], new String[] {"s"}, new Integer[] {1}, new int[][] {{1}}};
        for (Object source : kinds) {
            for (Object target : kinds) copy(source, 0, target, 0, 1);
        }
        copy(new Object[] {"fits", null, 3, "late"}, 0, new String[] {"1", "2", "3", "4"}, 0, 4);
        copy(new Integer[] {null}, 0, new String[] {"1"}, 0, 1);
        copy(new Comparable<?>[] {1}, 0, new CharSequence[1], 0, 1);

        System.out.println(Arrays.toString(ints.clone()) + Arrays.toString(texts.clone()) + texts.clone().getClass());
        try {
            new ArrayCopies().clone();
        } catch (CloneNotSupportedException thrown) {
            System.out.println(thrown);
        }
    }
}
