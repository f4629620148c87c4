package shop;

import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobExecutionContext;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TriggerBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.transaction.support.TransactionTemplate;

/** Says how many invoices are in the database, and then runs one slow job that adds one. */
@SpringBootApplication
public class Shop {
    public static void main(String[] args) throws SchedulerException {
        ApplicationContext context = SpringApplication.run(Shop.class, args);
        JdbcTemplate database = context.getBean(JdbcTemplate.class);
        database.execute("create table if not exists invoices (amount int)");
        System.out.println("> invoices " + database.queryForObject("select count(*) from invoices", Integer.class));
        Scheduler scheduler = context.getBean(Scheduler.class);
        // A killed run can leave its trigger in the store, which would add a second invoice.
        scheduler.clear();
        scheduler.scheduleJob(JobBuilder.newJob(Billing.class).build(), TriggerBuilder.newTrigger().build());
        scheduler.start();
    }

    /** Its transaction is open while it works. */
    public static class Billing implements Job {
        private final JdbcTemplate database;
        private final TransactionTemplate transactions;

        public Billing(JdbcTemplate database, TransactionTemplate transactions) {
            this.database = database;
            this.transactions = transactions;
        }

        @Override
        public void execute(JobExecutionContext context) {
            transactions.executeWithoutResult(status -> {
                database.update("insert into invoices values (1)");
                System.out.println("> started");
                try {
                    Thread.sleep(3000);
                } catch (InterruptedException e) {
                    throw new IllegalStateException(e);
                }
            });
        }
    }
}
