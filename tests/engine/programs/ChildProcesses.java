import java.io.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;

/** Exit statuses of children, broken pipes, and interrupting blocked input. */
public class ChildProcesses {
    public static void main(String[] args) throws Exception {
        Process echo = new ProcessBuilder("sh", "-c", "cat; exit 3").start();
        try (OutputStream input = echo.getOutputStream()) {
            input.write("through the child\n".getBytes());
        }
        System.out.print(new String(echo.getInputStream().readAllBytes()));
        System.out.println(echo.waitFor());
        System.out.println("SIGPIPE is not ignored in children: " + new ProcessBuilder("sh", "-c", "kill -PIPE $$").start().waitFor());

        Pipe broken = Pipe.open();
        broken.source().close();
        try {
            broken.sink().write(ByteBuffer.allocate(1));
        } catch (IOException thrown) {
            System.out.println(thrown);
        }

        Pipe silent = Pipe.open();
        Thread reader = new Thread(() -> {
            try {
                silent.source().read(ByteBuffer.allocate(1));
            } catch (IOException thrown) {
                System.out.println(thrown);
            }
        });
        reader.start();
        Thread.sleep(30);
        System.gc();
        reader.interrupt();
        reader.join();
    }
}
