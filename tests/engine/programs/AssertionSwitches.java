// flags: -ea:on... -da:on.off... -ea:on.off.Chosen -ea:AssertionSwitches
import java.util.List;
import support.Assembler;

/** The most specific assertion option wins, also after a loader has added rules of its own. */
public class AssertionSwitches {
    public static void main(String[] arguments) throws Exception {
        List<String> names = List.of("on/A", "on/deep/B", "on/off/C", "on/off/Chosen", "only/D", "E");
        for (boolean changed : new boolean[] {false, true}) {
            Assembler loader = new Assembler("class " + String.join("\nclass ", names));
            if (changed) loader.setClassAssertionStatus("E", true);
            for (String name : names) {
                System.out.println(name + " " + loader.loadClass(name.replace('/', '.')).desiredAssertionStatus());
            }
        }
        System.out.println(AssertionSwitches.class.desiredAssertionStatus() + " " + String.class.desiredAssertionStatus());
    }
}
