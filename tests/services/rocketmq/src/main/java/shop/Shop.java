package shop;

import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Profile;
import org.springframework.core.env.Environment;
import org.springframework.stereotype.Component;

/** A RocketMQ producer or consumer, by profile. */
@SpringBootApplication
public class Shop {
    public static void main(String[] args) {
        SpringApplication.run(Shop.class, args);
        System.out.println("> ready");
    }

    @Bean
    @Profile("producer")
    CommandLineRunner send(RocketMQTemplate broker, Environment settings) {
        return args -> {
            String kind = settings.getProperty("kind", "order");
            for (int number = 0; number < 12; number++) {
                broker.syncSend(settings.getRequiredProperty("topic"), kind + number, 30_000);
            }
        };
    }

    /** Each message takes 2 s, which is longer than the starter waits by default. */
    @Profile("consumer")
    @Component
    @RocketMQMessageListener(
            topic = "${topic}",
            consumerGroup = "${topic}",
            consumeThreadNumber = 4,
            awaitTerminationMillisWhenShutdown = 30_000)
    public static class Consumer implements RocketMQListener<String> {
        @Override
        public void onMessage(String order) {
            System.out.println("> started " + order);
            try {
                Thread.sleep(2000);
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
            System.out.println("> finished " + order);
        }
    }
}
