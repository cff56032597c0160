<!-- By default Logback prints every debug line, which would slow Kafka down. -->
<configuration>
  <root level="OFF"/>
</configuration>
