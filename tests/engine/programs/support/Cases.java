package support;

import java.util.Arrays;

/** Prints what a piece of code gives or throws, without the addresses and hashes that vary between runs. */
public final class Cases {
    public interface Query {
        Object get() throws Throwable;
    }

    public interface Action {
        void run() throws Throwable;
    }

    public static void show(String label, Query query) {
        StringBuilder line = new StringBuilder(label).append(": ");
        try {
            String listed = Arrays.deepToString(new Object[] {query.get()});
            line.append(listed, 1, listed.length() - 1);
        } catch (Throwable thrown) {
            for (Throwable each = thrown; each != null; each = each.getCause()) {
                line.append(each == thrown ? "threw " : "\n    caused by ").append(each);
            }
        }
        System.out.println(mask(line.toString()));
    }

    public static void attempt(String label, Action action) {
        show(label, () -> {
            action.run();
            return "done";
        });
    }

    /** For results in an order that the specification leaves open. */
    public static Object sorted(Object[] items) {
        return Arrays.stream(items).map(String::valueOf).sorted().toList();
    }

    private static String mask(String text) {
        boolean plain = text.indexOf('@') < 0 && !text.contains("0x");
        return plain ? text : text.replaceAll("@(0x)?[0-9a-f]{4,}\\b|(\\$\\d+)?/0x[0-9a-f]+", "#");
    }
}
