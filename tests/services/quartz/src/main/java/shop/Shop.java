package shop;

import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TriggerBuilder;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.jdbc.core.JdbcTemplate;

/** Says how many invoices are in the database, and then runs one slow job that adds one. */
@SpringBootApplication
public class Shop {
    public static void main(String[] args) throws SchedulerException {
        ApplicationContext context = SpringApplication.run(Shop.class, args);
        JdbcTemplate database = context.getBean(JdbcTemplate.class);
        database.execute("create table if not exists invoices (amount int)");
        System.out.println("> invoices " + database.queryForObject("select count(*) from invoices", Integer.class));
        context.getBean(Scheduler.class)
                .scheduleJob(JobBuilder.newJob(Billing.class).build(), TriggerBuilder.newTrigger().build());
    }

    /** It asks the pool for a connection only at its end. */
    public static class Billing implements Job {
        private final JdbcTemplate database;

        public Billing(JdbcTemplate database) {
            this.database = database;
        }

        @Override
        public void execute(JobExecutionContext context) throws JobExecutionException {
            System.out.println("> started");
            try {
                Thread.sleep(3000);
            } catch (InterruptedException e) {
                throw new JobExecutionException(e);
            }
            database.update("insert into invoices values (1)");
        }
    }
}
