import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/** Makes the same few calls for ever, and prints {@link Dose}'s advice whenever that changes. */
public class Patient {
    enum Ward { NORTH }

    interface Visitor {
        long visit(Chart chart, double hour, char wing, int[][] beds);
    }

    static final class Chart {
        final String name = "Zo\u00eb\tK";
        final Ward ward = Ward.NORTH;
        final List<Integer> pulses = new ArrayList<>(List.of(60, 72));
        final Map<String, Boolean> tests = new HashMap<>(Map.of("blood", true));
        final Chart itself = this;

        @Override
        public String toString() {
            System.out.println("the application's code was run");
            return name;
        }
    }

    static final class Doctor implements Visitor {
        int visits;

        @Override
        public long visit(Chart chart, double hour, char wing, int[][] beds) {
            hour = 0;
            if (++visits % 2 == 0) {
                System.gc();
                throw new IllegalStateException("called\naway");
            }
            return 1L << 40;
        }
    }

    static void round(Visitor visitor, Chart chart) throws InterruptedException {
        for (int bed = 0; bed < 2; bed++) {
            try {
                visitor.visit(chart, 9.5, 'w', new int[2][12]);
            } catch (IllegalStateException e) {
                Thread.sleep(30);
            }
        }
    }

    static int stir(int value) {
        value ^= value << 13;
        value ^= value >>> 17;
        return value * value / (value | 1) + 1;
    }

    static volatile int stirred;

    static void keepStirring() {
        for (int value = 1, turn = 0; ; turn++) {
            value = stir(value);
            if (turn % 500_000 == 0) {
                stirred = value;
                LockSupport.parkNanos(5_000_000);
            }
        }
    }

    static ClassLoader other;

    public static void main(String[] args) throws Exception {
        other = new URLClassLoader("annex", new URL[] {Patient.class.getProtectionDomain().getCodeSource().getLocation()}, null);
        other.loadClass("Dose");
        new Thread(Patient::keepStirring).start();
        Visitor doctor = new Doctor();
        for (String advice = ""; ; ) {
            round(doctor, new Chart());
            if (!advice.equals(Dose.advice())) {
                System.out.println(advice = Dose.advice());
            }
        }
    }
}
