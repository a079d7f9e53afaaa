/** The class that gets redefined. */
public class Dose {
    static int taken;

    static String advice() {
        return "take one";
    }
}
