/** Compiled for Java 1.3, where `finally` is a subroutine. Prints the path that each input takes. */
public class Finally {
    static StringBuffer path = new StringBuffer();

    static void step(int point, int input) {
        path.append(point).append(' ');
        if (input % 11 == point) throw new IllegalStateException();
    }

    static long nested(int input) {
        long result = input;
        try {
            try {
                step(1, input);
                if (input % 2 == 0) return result;
            } finally {
                try {
                    step(2, input);
                    if (input % 3 == 0) return -1;
                } catch (IllegalStateException caught) {
                    step(3, input + 1);
                } finally {
                    result++;
                    step(4, input);
                }
            }
        } finally {
            step(5, input);
        }
        return result;
    }

    static int leavesByJumping(int input) {
        int count = 0;
        for (int round = 0; round < 5; round++) {
            try {
                step(round, input);
            } finally {
                switch ((input + round) % 4) {
                    case 0: continue;
                    case 1: count++;
                    case 2: break;
                    default: count += 10;
                }
                switch (input) {
                    case -1000: case 7: case 1000: return count;
                }
            }
            synchronized (path) { step(6, input); }
        }
        return count;
    }

    /** Each subroutine can throw to the handler, and from there control reaches all of them again. */
    static void leavesByThrowing(int input) {
        for (int round = 0; round < 3; round++) {
            try {
                try { step(11, input); } finally { step(0, input + round); }
                try { step(12, input); } finally { step(1, input + round); }
                try { step(13, input); } finally { step(2, input + round); }
                try { step(14, input); } finally { step(3, input + round); }
                try { step(15, input); } finally { step(4, input + round); }
                try { step(16, input); } finally { step(5, input + round); }
                try { step(17, input); } finally { step(6, input + round); }
                try { step(18, input); } finally { step(7, input + round); }
                try { step(19, input); } finally { step(8, input + round); }
                try { step(20, input); } finally { step(9, input + round); }
                try { step(21, input); } finally { step(10, input + round); }
                try { step(22, input); } finally { step(0, input + round); }
            } catch (IllegalStateException caught) {
                path.append("caught ");
            }
        }
    }

    public static void main(String[] arguments) {
        for (int input = 0; input < 70; input++) {
            try { path.append(nested(input)); } catch (IllegalStateException caught) { path.append('!'); }
            try { path.append(leavesByJumping(input)); } catch (IllegalStateException caught) { path.append('!'); }
            leavesByThrowing(input);
            path.append('\n');
        }
        System.out.print(path.toString());
    }
}
