import static support.Cases.attempt;

import java.util.Objects;
import java.util.function.Function;

/** The VM says what was null, but only in exceptions that it threw itself. */
public class NullPointerMessages {
    static NullPointerMessages none;
    static int[][] grid = new int[2][];
    NullPointerMessages next;
    long value;

    static String nothing(int unused, Object[] alsoUnused) {
        return null;
    }

    public static void main(String[] arguments) {
        NullPointerMessages one = new NullPointerMessages();
        attempt("read", () -> one.value = one.next.next.value);
        attempt("write", () -> none.value = 1);
        attempt("call", () -> nothing(1, null).indexOf("x", 2));
        attempt("load", () -> one.value = grid[1][0]);
        attempt("store", () -> grid[arguments.length][0] = 1);
        attempt("length", () -> one.value = grid[0].length);
        attempt("throw", () -> { throw null; });
        attempt("lock", () -> { synchronized (one.next) { one.value++; } });
        attempt("unbox", () -> { Integer boxed = null; one.value = boxed; });
        attempt("either", () -> (arguments.length == 0 ? none : one).value++);
        attempt("in the library", () -> new String((char[]) null));
        attempt("in a hidden frame", () -> ((Function<String, Integer>) String::length).apply(null));
        attempt("in a native method", () -> System.arraycopy(null, 0, null, 0, 0));
        attempt("explicit", () -> Objects.requireNonNull(null));
        attempt("kept when filled in again", () -> {
            try {
                none.value++;
            } catch (NullPointerException thrown) {
                throw thrown.fillInStackTrace();
            }
        });
    }
}
