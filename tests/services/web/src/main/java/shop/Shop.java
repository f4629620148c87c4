package shop;

import java.io.File;
import java.util.concurrent.Callable;
import org.springframework.beans.factory.DisposableBean;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.HttpStatus;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.server.ResponseStatusException;

/** Slow requests, and slow tasks on Spring's thread pool. It is built for Boot 2.7 too. */
@SpringBootApplication
@RestController
public class Shop implements DisposableBean {
    private final ThreadPoolTaskExecutor pool;

    /** While this file exists, every request gets 503. */
    @Value("${shop.sick-when:}")
    private String sickWhen;

    Shop(ThreadPoolTaskExecutor pool) {
        this.pool = pool;
    }

    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
        System.out.println("> ready");
    }

    @RequestMapping("/work")
    String work(@RequestParam long ms) throws InterruptedException {
        if (new File(sickWhen).exists()) {
            throw new ResponseStatusException(HttpStatus.SERVICE_UNAVAILABLE);
        }
        System.out.println("> started");
        Thread.sleep(ms);
        System.out.println("> finished");
        return "done";
    }

    @RequestMapping("/queue")
    String queue(@RequestParam int tasks, @RequestParam long ms) {
        Callable<String> task = () -> work(ms);
        for (int i = 0; i < tasks; i++) {
            pool.submit(task);
        }
        return "done";
    }

    @Override
    public void destroy() {
        System.out.println("> destroyed");
    }
}
