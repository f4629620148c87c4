package shop;

import com.xxl.job.core.executor.impl.XxlJobSpringExecutor;
import com.xxl.job.core.handler.annotation.XxlJob;
import com.xxl.job.core.thread.ExecutorRegistryThread;
import java.util.concurrent.atomic.AtomicInteger;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.event.ContextClosedEvent;
import org.springframework.context.event.EventListener;

/** An XXL-Job executor whose job outlasts the 5 s that the executor itself would wait. */
@SpringBootApplication
public class Shop {
    private final AtomicInteger running = new AtomicInteger();

    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
    }

    @Bean
    XxlJobSpringExecutor executor() {
        XxlJobSpringExecutor executor = new XxlJobSpringExecutor();
        executor.setAdminAddresses("http://127.0.0.1:8088");
        executor.setAppname("shop");
        executor.setIp("127.0.0.1");
        executor.setPort(9999);
        executor.setLogPath("job-logs");
        return executor;
    }

    @XxlJob("billing")
    public void billing() throws InterruptedException {
        running.incrementAndGet();
        try {
            System.out.println("> started");
            Thread.sleep(8000);
            System.out.println("> finished");
        } finally {
            running.decrementAndGet();
        }
    }

    @EventListener(ContextClosedEvent.class)
    public void drain() throws InterruptedException {
        ExecutorRegistryThread.getInstance().toStop();
        while (running.get() > 0) {
            Thread.sleep(100);
        }
    }
}
