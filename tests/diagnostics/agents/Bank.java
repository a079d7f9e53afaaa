import com.sun.tools.attach.VirtualMachine;
import java.util.Stack;

/** The program that {@link BuddyAgent} watches. Given the agent's jar, it attaches that to itself half-way. */
public class Bank {
    interface Audited {
        default String audit(String by) {
            return "audited by " + by;
        }
    }

    static class Account implements Audited {
        private long balance = 100;

        synchronized long withdraw(long amount, String reason) {
            if (amount > balance) {
                throw new IllegalStateException("no money for " + reason);
            }
            return balance -= amount;
        }

        static int fee(int day) {
            return day & 3;
        }
    }

    static class Latecomer {
        String greet(double hour) {
            return "hello at " + hour;
        }
    }

    static void work(Account account) throws Exception {
        long fees = 0;
        for (int day = 0; day < 1_000_000; day++) {
            fees += Account.fee(day);
        }
        System.out.println("fees " + fees + ", left " + account.withdraw(10, "rent") + ", " + account.audit("Ann"));
        try {
            Account.class.getDeclaredMethod("withdraw", long.class, String.class).invoke(new Account(), 500, "a boat");
        } catch (ReflectiveOperationException e) {
            System.out.println(e.getCause().getStackTrace()[0]);
        }
        System.out.println("found at " + new Stack<String>().search("needle"));
    }

    public static void main(String[] args) throws Exception {
        Account account = new Account();
        work(account);
        if (args.length > 0) {
            VirtualMachine self = VirtualMachine.attach(Long.toString(ProcessHandle.current().pid()));
            self.loadAgent(args[0], "late");
            self.detach();
            work(account);
        }
        System.out.println(new Latecomer().greet(9.5));
        BuddyAgent.remove();
        work(account);
    }
}
