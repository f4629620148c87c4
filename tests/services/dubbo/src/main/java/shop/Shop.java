package shop;

import java.time.Instant;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import org.apache.dubbo.config.annotation.DubboReference;
import org.apache.dubbo.config.annotation.DubboService;
import org.apache.dubbo.config.spring.context.annotation.EnableDubbo;
import org.apache.dubbo.rpc.RpcException;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;

/** A Dubbo provider or consumer, by profile. */
@SpringBootApplication
@EnableDubbo
public class Shop {
    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
        System.out.println("> ready");
    }

    /** Each call takes a second. */
    @Profile("provider")
    @DubboService
    public static class Provider implements Orders {
        @Override
        public String place() {
            System.out.println("> started");
            try {
                Thread.sleep(1000);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
            return "done";
        }
    }

    /** Eight callers. They never retry, so that a failed call shows. */
    @Profile("consumer")
    @Component
    public static class Consumer implements CommandLineRunner {
        @DubboReference(retries = 0, timeout = 10_000, loadbalance = "roundrobin")
        private Orders orders;

        @Override
        public void run(String... args) {
            ExecutorService callers = Executors.newFixedThreadPool(8);
            IntStream.range(0, 5000).forEach(number -> callers.execute(() -> call(number)));
        }

        private void call(int number) {
            System.out.println("> calling " + number);
            try {
                System.out.println("> result " + number + " " + orders.place());
            } catch (RpcException e) {
                System.out.println("> result " + number + " failed");
                System.err.println(Instant.now() + " call " + number + ": " + e.getMessage());
            }
        }
    }
}
