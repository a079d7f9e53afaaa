/** System.exit on any thread runs the hooks while other threads go on, and halt in a hook has the last word. */
public class ExitFromThread {
    static volatile long progress;

    public static void main(String[] args) {
        Thread removed = new Thread(() -> System.out.println("removed hook ran"));
        Runtime.getRuntime().addShutdownHook(removed);
        System.out.println(Runtime.getRuntime().removeShutdownHook(removed));
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            for (long seen = progress; progress == seen; ) Thread.yield();
            try {
                Runtime.getRuntime().addShutdownHook(new Thread());
            } catch (IllegalStateException thrown) {
                System.out.println(thrown);
            }
            Runtime.getRuntime().halt(9);
        }));
        new Thread(() -> System.exit(7)).start();
        while (true) progress++;
    }
}
