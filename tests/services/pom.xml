<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>gracestop.fixtures</groupId>
  <artifactId>all</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <modules>
    <module>web</module>
    <module>web-2.7</module>
    <module>webflux</module>
    <module>vertx</module>
    <module>quartz</module>
    <module>xxljob</module>
    <!-- The Dubbo and RocketMQ starters are made for Spring Boot 3. -->
    <module>dubbo</module>
    <module>rocketmq</module>
    <module>rocketmq-servers</module>
  </modules>
</project>
